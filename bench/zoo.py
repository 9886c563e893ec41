"""The benchmark models, created on first use under build/models.

Random weights are seeded, and scaled so that the output depends on the input.
"""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import onnx

from bench import (
    BUILD_DIRECTORY,
    Array,
    Inputs,
    ModelNotFoundError,
    compute_relative_error,
    fetch_published_file,
)
from bench.engines import ONNX_FILE, load_paddle_reference
from bench.paddle_files import GRAPH_FILE, WEIGHTS_FILE, Parameter, read_parameters, write_weights

IMAGE_SHAPE = (3, 224, 224)
MIN_SENSITIVITY = 0.05
"""The outputs for two different inputs must have at least this relative error."""


SCALE_OPERANDS = {("batch_norm_", 2), ("batch_norm_", 3), ("layer_norm", 1), ("multiply", 0)}
"""The (op, operand index) pairs whose random values are close to 1."""


def make_images(batch: int, shape: tuple[int, ...] = IMAGE_SHAPE, seed: int = 0) -> Array:
    """Returns noise whose mean and variance differ by image, so that pooled values differ too."""
    random = np.random.default_rng(seed)
    per_channel_shape = (batch, shape[0], 1, 1)
    noise = random.standard_normal((batch, *shape)) * random.uniform(0.2, 1.5, per_channel_shape)
    return (noise + random.standard_normal(per_channel_shape)).astype(np.float32)


def compute_sensitivity(outputs: Array) -> float:
    """Returns the relative error between the first two items of the batch `outputs`."""
    return compute_relative_error(outputs[0], outputs[1])


def make_sequences(batch: int, shape: tuple[int, ...]) -> Array:
    """Returns noise in which the last eighth of the tokens are zero."""
    x = np.random.default_rng(0).standard_normal((batch, *shape), np.float32)
    x[:, shape[0] * 7 // 8 :] = 0
    return x


def save_layer(
    layer: object, directory: Path, shape: tuple[int | None, ...] = (None, *IMAGE_SHAPE)
) -> None:
    import paddle

    spec = paddle.static.InputSpec(list(shape), "float32", "x")
    paddle.jit.save(layer, str(directory / Path(GRAPH_FILE).stem), input_spec=[spec])


def save_seeded_vision_model(
    architecture: str, directory: Path, _published_directory: Path | None
) -> None:
    """Uses random weights, and batch norm statistics calibrated for them."""
    import paddle

    paddle.seed(0)
    model = getattr(paddle.vision.models, architecture)()
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer.weight.set_value(paddle.uniform(layer.weight.shape, min=0.3, max=0.7))
            layer.bias.set_value(paddle.uniform(layer.bias.shape, min=-0.1, max=0.4))
            layer._momentum = 0.0
    with paddle.no_grad():
        model(paddle.to_tensor(make_images(8, seed=1)))
    model.eval()
    save_layer(model, directory)


def save_seeded_encoder(directory: Path, _published_directory: Path | None) -> None:
    """Six layers of MiniLM's size. Attention masks the tokens whose first feature is zero."""
    import paddle

    class Encoder(paddle.nn.LayerList):  # type: ignore[misc]
        def forward(self, x: paddle.Tensor) -> paddle.Tensor:
            mask = (x[:, :, 0].abs() < 1e-20).astype("float32").unsqueeze([1, 2]) * -1e4
            for layer in self:
                x = layer(x, mask)
            return x

    paddle.seed(0)
    model = Encoder(
        [paddle.nn.TransformerEncoderLayer(384, 12, 1536, 0.0, "gelu") for _ in range(6)]
    )
    model.eval()
    save_layer(model, directory, (None, None, 384))


def save_trained_resnet18(directory: Path, _published_directory: Path | None) -> None:
    """Paddle's ResNet-18, with the ImageNet weights of timm/resnet18.a1_in1k."""
    import paddle
    from safetensors.numpy import load_file

    weights = load_file(fetch_published_file("timm/resnet18.a1_in1k", "model.safetensors"))
    model = paddle.vision.models.resnet18()
    for name, parameter in model.state_dict().items():
        value = weights[
            name.replace("._mean", ".running_mean").replace("._variance", ".running_var")
        ]
        parameter.set_value(value.T.copy() if name == "fc.weight" else value)
    model.eval()
    save_layer(model, directory)


def make_parameter_value(parameter: Parameter, gain: float, random: np.random.Generator) -> Array:
    shape = parameter.shape
    if parameter.is_bool:
        return cast("Array", random.random(shape) < 0.9)
    if len(shape) > 1:
        fan_in = shape[0] if parameter.consumer == "matmul" else np.prod(shape[1:])
        return random.normal(0, gain * np.sqrt(2 / fan_in), shape).astype(np.float32)
    is_scale = (parameter.consumer, parameter.operand_index) in SCALE_OPERANDS
    return random.uniform(*((0.8, 1.2) if is_scale else (-0.1, 0.1)), shape).astype(np.float32)


def save_seeded_published_model(
    name: str, probe_shape: tuple[int, ...], directory: Path, published_directory: Path | None
) -> None:
    """Saves the published graph `name` with random weights, at the smallest gain for which the
    output depends on the input.
    """
    if not published_directory or not (published_directory / name / GRAPH_FILE).exists():
        raise ModelNotFoundError(
            f"--models ({published_directory}) does not contain {name}/{GRAPH_FILE}"
        )
    shutil.copyfile(published_directory / name / GRAPH_FILE, directory / GRAPH_FILE)
    for gain in np.arange(0.8, 2, 0.04):
        random = np.random.default_rng(0)
        values = [
            make_parameter_value(parameter, float(gain), random)
            for parameter in read_parameters(directory / GRAPH_FILE)
        ]
        write_weights(directory / WEIGHTS_FILE, values)
        if (
            compute_sensitivity(load_paddle_reference(directory)(make_images(2, probe_shape)))
            > 2 * MIN_SENSITIVITY
        ):
            return
    raise RuntimeError(f"no gain below 2 gives {name} a sensitivity above {2 * MIN_SENSITIVITY}")


@dataclass(frozen=True)
class Model:
    name: str
    save: Callable[[Path, Path | None], None]
    shape: tuple[int, ...] = IMAGE_SHAPE
    """The shape of the timed input, without the batch axis."""
    supports_float64: bool = True
    """Whether the model's original framework can run it in float64."""
    sample_input: Callable[[int, tuple[int, ...]], Array | Inputs] = make_images
    """Takes the batch size and the shape."""

    def make_inputs(self, batch: int, shape: tuple[int, ...]) -> Inputs:
        arrays = self.sample_input(batch, shape)
        return arrays if isinstance(arrays, tuple) else (arrays,)

    def get_directory(self, published_directory: Path | None) -> Path:
        """Creates the model if needed. Raises ModelNotFoundError if its source is missing."""
        directory = BUILD_DIRECTORY / "models" / self.name
        if not directory.exists():
            temporary_directory = directory.with_name(f"{self.name}.partial")
            temporary_directory.mkdir(parents=True, exist_ok=True)
            self.save(temporary_directory, published_directory)
            temporary_directory.rename(directory)
        return directory


def clear_subgraph_shapes(graph: onnx.GraphProto) -> None:
    """paddle2onnx declares wrong ranks inside loops, and ONNX Runtime then rejects the model."""
    for node in graph.node:
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            del body.value_info[:]
            for value in [*body.input[1:], *body.output]:
                value.type.tensor_type.ClearField("shape")
            clear_subgraph_shapes(body)


def convert_to_onnx(directory: Path) -> None:
    if not (directory / ONNX_FILE).exists():
        files = [
            "--model_filename",
            GRAPH_FILE,
            "--params_filename",
            WEIGHTS_FILE,
            "--save_file",
            ONNX_FILE,
        ]
        command = ["paddle2onnx", "--model_dir", ".", "--optimize_tool", "None", *files]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        model = onnx.load(directory / ONNX_FILE)
        clear_subgraph_shapes(model.graph)
        onnx.save(model, directory / ONNX_FILE)


def define_published_model(
    name: str, directory_name: str, shape: tuple[int, ...], supports_float64: bool = True
) -> Model:
    probe_shape = (3, min(shape[1], 96), min(shape[2], 96))
    return Model(
        name,
        partial(save_seeded_published_model, directory_name, probe_shape),
        shape,
        supports_float64,
    )


RESNET18 = Model("ResNet-18", save_trained_resnet18)
CLASSIFIERS = [
    RESNET18,
    Model("ResNet-50", partial(save_seeded_vision_model, "resnet50")),
    Model("MobileNetV2", partial(save_seeded_vision_model, "mobilenet_v2")),
    Model("MobileNetV3", partial(save_seeded_vision_model, "mobilenet_v3_large")),
    Model("PP-LCNet", partial(save_seeded_published_model, "PP-LCNet_x1_0_doc_ori", IMAGE_SHAPE)),
]

DETECTOR = define_published_model("PP-OCRv5 detector", "PP-OCRv5_mobile_det", (3, 640, 640))
RECOGNISER = define_published_model("PP-OCRv5 recogniser", "PP-OCRv5_mobile_rec", (3, 48, 320))
SLANET = define_published_model("SLANet", "SLANet", (3, 488, 488), supports_float64=False)
ENCODER = Model("Encoder", save_seeded_encoder, (128, 384), sample_input=make_sequences)

HEADLINE_MODELS = [*CLASSIFIERS[1:], DETECTOR, RECOGNISER, ENCODER]
"""The headline speedup is the geometric mean over these models."""

OTHER_MODELS = [RESNET18, SLANET]
