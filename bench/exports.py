"""ONNX models, one as published and the rest exported from PyTorch, and one Keras model."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bench import Array, Inputs, ModelNotFoundError, fetch_published_file
from bench.engines import FROZEN_GRAPH_FILE, MODULE_NAME_FILE, ONNX_FILE
from bench.offline import DOWNLOAD_HINT
from bench.zoo import IMAGE_SHAPE, Model, make_images


def copy_published_model(
    repository: str, name: str, directory: Path, _published_directory: Path | None
) -> None:
    shutil.copyfile(fetch_published_file(repository, name), directory / ONNX_FILE)


def fetch_sentence_encoder(directory: Path, _published_directory: Path | None) -> None:
    (directory / MODULE_NAME_FILE).write_text("sentence-transformers/all-MiniLM-L6-v2")
    copy_published_model("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", directory, None)


def make_tokens(batch: int, shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).integers(1000, 30000, (batch, *shape))


def make_sentences(batch: int, shape: tuple[int, ...]) -> Inputs:
    """Returns token ids, an attention mask and token types. The last eighth of a row is padding."""
    token_ids = make_tokens(batch, shape)
    mask = np.ones_like(token_ids)
    mask[:, (shape[0] * 7 + 7) // 8 :] = 0
    return token_ids * mask, mask, np.zeros_like(token_ids)


def make_spectrograms(batch: int, shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, (batch, *shape)).astype(np.float32)


def make_waveforms(batch: int, shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).standard_normal((batch, *shape), np.float32)


def make_token_and_cache(batch: int, shape: tuple[int, ...]) -> Inputs:
    """Returns one token, and the keys and values of DistilGPT2's 6 layers of 12 heads."""
    return make_tokens(batch, (1,)), *(make_waveforms(batch, (12, *shape, 64)) for _ in range(12))


def export_to_onnx(
    name: str, example_inputs: Array | Inputs, directory: Path, _published_directory: Path | None
) -> None:
    """The batch axis stays dynamic, as does the length of a text, a waveform or a cache."""
    import torch

    from bench.pretrained import load_pretrained

    (directory / MODULE_NAME_FILE).write_text(name)
    try:
        module = load_pretrained(name)
    except OSError as error:
        raise ModelNotFoundError(f"{name} {DOWNLOAD_HINT}") from error
    inputs = tuple(
        map(
            torch.from_numpy,
            example_inputs if isinstance(example_inputs, tuple) else (example_inputs,),
        )
    )
    shapes = torch.export.ShapesCollection()
    for i, x in enumerate(inputs):
        dynamic_axes = (0, 2) if i else (0, 1) if x.ndim == 2 and x.shape[1] > 1 else (0,)
        shapes[x] = dict.fromkeys(dynamic_axes, torch.export.Dim.DYNAMIC)
    names = ["x", *(f"past{i}" for i in range(len(inputs) - 1))]
    try:
        torch.onnx.export(
            module,
            inputs,
            directory / ONNX_FILE,
            input_names=names,
            dynamic_shapes=shapes,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise ModelNotFoundError(f"PyTorch cannot export {name}") from error


def define_exported_model(
    title: str,
    name: str,
    shape: tuple[int, ...],
    sample_input: Callable[[int, tuple[int, ...]], Array | Inputs],
) -> Model:
    return Model(
        title,
        partial(export_to_onnx, name, sample_input(2, shape)),
        shape,
        sample_input=sample_input,
    )


def make_nhwc_images(batch: int, shape: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(np.moveaxis(make_images(batch, (shape[2], *shape[:2])), 1, 3))


def save_frozen_mobilenet(directory: Path, _published_directory: Path | None) -> None:
    """Uses random weights and calibrated batch norm statistics. Also converts it with tf2onnx."""
    import tensorflow as tf
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    tf.keras.utils.set_random_seed(0)
    model = tf.keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(layer.gamma / 2)
    model(make_nhwc_images(4, KERAS.shape), training=True)
    traced = tf.function(lambda x: model(x)).get_concrete_function(
        tf.TensorSpec([None, *KERAS.shape], name="x")
    )
    graph = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    (directory / FROZEN_GRAPH_FILE).write_bytes(graph.SerializeToString())
    tf2onnx.convert.from_graph_def(
        graph, input_names=["x:0"], output_names=["Identity:0"], output_path=directory / ONNX_FILE
    )


MINILM = Model("MiniLM", fetch_sentence_encoder, (128,), sample_input=make_sentences)
DISTILGPT2 = define_exported_model("DistilGPT2", "distilbert/distilgpt2", (64,), make_tokens)
TIMM_RESNET50 = define_exported_model(
    "timm ResNet-50", "timm/resnet50.a1_in1k", IMAGE_SHAPE, make_images
)
VIT = define_exported_model("ViT-B", "google/vit-base-patch16-224", IMAGE_SHAPE, make_images)
WHISPER_ENCODER = define_exported_model(
    "Whisper-tiny encoder", "openai/whisper-tiny", (80, 3000), make_spectrograms
)
EXPORTS = [MINILM, TIMM_RESNET50, VIT, DISTILGPT2, WHISPER_ENCODER]
NEXT_TOKEN = define_exported_model(
    "DistilGPT2, one token", "distilbert/distilgpt2 with a cache", (128,), make_token_and_cache
)
KERAS = Model(
    "Keras MobileNetV2",
    save_frozen_mobilenet,
    (224, 224, 3),
    supports_float64=False,
    sample_input=make_nhwc_images,
)

EXTRA_EXPORTS = [
    define_exported_model(
        "SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", (64,), make_tokens
    ),
    define_exported_model("wav2vec2-base", "facebook/wav2vec2-base-960h", (48000,), make_waveforms),
    define_exported_model(
        "Swin-T", "seeded swin_tiny_patch4_window7_224", IMAGE_SHAPE, make_images
    ),
]
"""Other architectures, for `./dev bench more`."""

STARTUP_EXPORTS = [
    define_exported_model("YOLO-style detector", "seeded detector", (3, 320, 320), make_images),
    define_exported_model("DenseNet-121", "seeded densenet121", IMAGE_SHAPE, make_images),
    define_exported_model("RegNetY-800MF", "seeded regnety_008", IMAGE_SHAPE, make_images),
    define_exported_model("EfficientNet-B0", "seeded efficientnet_b0", IMAGE_SHAPE, make_images),
    define_exported_model("ConvNeXt-T", "seeded convnext_tiny", IMAGE_SHAPE, make_images),
]
"""Networks with many distinct layers, for `./dev startup`."""
