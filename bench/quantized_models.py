"""The rows of the suites of quantised models, each with the f32 model that it approximates."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench import Array, Inputs, quantizers
from bench.decoder_files import F32_DECODER, INT4_DECODER
from bench.decoding import MAX_PAST_LENGTH, Decoding
from bench.engines import ONNX_FILE, load_onnx_runtime
from bench.exports import (
    DISTILGPT2,
    MINILM,
    TIMM_RESNET50,
    VIT,
    WHISPER_ENCODER,
    copy_published_model,
    define_exported_model,
    make_tokens,
)
from bench.photographs import read_timed_photograph
from bench.zoo import IMAGE_SHAPE, Model, make_images

Quantizer = Callable[[Path, Path], None]


@dataclass(frozen=True)
class Workload:
    name: str
    model: Model
    original: Model
    """The f32 model, which also defines the inputs unless `decoding` does."""
    decoding: Decoding | None = None
    gguf_type: str = ""
    """llama.cpp's file type with the same bits as `model`."""
    is_qdq: bool = False

    def make_inputs(self) -> Inputs:
        return () if self.decoding else self.original.make_inputs(1, self.original.shape)

    def load_expected(self, inputs: Inputs) -> Array:
        """Returns ONNX Runtime's output for `original`, which is cached in its directory."""
        directory = self.original.get_directory(None)
        arrays = (self.decoding.read_tokens(),) if self.decoding else inputs
        key = repr((self.decoding, [x.shape for x in arrays])).encode()
        digest = hashlib.sha256(key + b"".join(x.tobytes() for x in arrays)).hexdigest()
        path = directory / f"expected-{digest[:16]}.npy"
        if not path.exists():
            if self.decoding:
                expected = self.decoding.compute_expected_logits()
            else:
                expected = load_onnx_runtime(directory, 2)(*inputs)
            np.save(path.with_suffix(".partial.npy"), expected)
            path.with_suffix(".partial.npy").rename(path)
        return np.asarray(np.load(path))


def save_quantized(
    original: Model, quantize: Quantizer, directory: Path, _published_directory: Path | None
) -> None:
    quantize(original.get_directory(None) / ONNX_FILE, directory / ONNX_FILE)


def define_quantized(name: str, original: Model, quantize: Quantizer) -> Workload:
    return Workload(name, Model(name, partial(save_quantized, original, quantize)), original)


def define_qdq(name: str, original: Model) -> Workload:
    return replace(define_quantized(name, original, quantizers.quantize_to_qdq), is_qdq=True)


def define_published(name: str, original: Model, repository: str, file_name: str) -> Workload:
    model = Model(name, partial(copy_published_model, repository, file_name))
    return Workload(name, model, original)


def define_decoder_rows(model: Model, gguf_type: str) -> list[Workload]:
    decodings = {
        "prompt of 128": Decoding(0, 128),
        "token after 128": Decoding(128, 1),
        f"token after {MAX_PAST_LENGTH}": Decoding(MAX_PAST_LENGTH, 1),
    }
    return [
        Workload(f"{model.name}, {label}", model, F32_DECODER, decoding, gguf_type)
        for label, decoding in decodings.items()
    ]


def use_photograph(classifier: Model) -> Model:
    return replace(classifier, sample_input=read_timed_photograph)


def define_classifier(title: str, name: str) -> Model:
    return use_photograph(define_exported_model(title, name, IMAGE_SHAPE, make_images))


RESNET50 = use_photograph(TIMM_RESNET50)
RESNET18 = define_classifier("timm ResNet-18", "timm/resnet18.a1_in1k")
MOBILENET = define_classifier("timm MobileNetV2", "timm/mobilenetv2_100.ra_in1k")
DISTILBERT = define_exported_model(
    "DistilBERT", "distilbert/distilbert-base-uncased", (128,), make_tokens
)
INT8_DECODER = define_quantized("SmolLM2 int8", F32_DECODER, quantizers.quantize_dynamically).model

QUANTIZED_WORKLOADS = [
    define_published("MiniLM int8", MINILM, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    define_quantized("MiniLM int4", MINILM, quantizers.quantize_to_int4),
    define_quantized("MiniLM f16", MINILM, quantizers.convert_to_f16),
    define_published(
        "Whisper-tiny encoder int8",
        WHISPER_ENCODER,
        "Xenova/whisper-tiny",
        "onnx/encoder_model_quantized.onnx",
    ),
    define_qdq("ResNet-50 QDQ", RESNET50),
    define_quantized("ResNet-50 QOperator", RESNET50, quantizers.quantize_to_qoperator),
    define_qdq("MobileNetV2 QDQ", MOBILENET),
    define_quantized(
        "MobileNetV2 QOperator",
        MOBILENET,
        partial(quantizers.quantize_to_qoperator, per_channel=True),
    ),
    *define_decoder_rows(INT8_DECODER, "Q8_0"),
    *define_decoder_rows(INT4_DECODER, "Q4_0"),
]

UNTUNED_WORKLOADS = [
    define_quantized("DistilBERT int8", DISTILBERT, quantizers.quantize_dynamically),
    define_qdq("ResNet-18 QDQ", RESNET18),
]
"""Models that Kiln is not tuned on, which show whether its speed generalises."""

F32_WORKLOADS = [
    Workload(model.name, model, model)
    for model in (MINILM, use_photograph(VIT), DISTILGPT2, WHISPER_ENCODER, RESNET50)
]
"""Models that Kiln quantises itself, with precision="int8"."""
