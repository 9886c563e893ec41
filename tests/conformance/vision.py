"""Every architecture in paddle.vision.models, with seeded weights, against Paddle's outputs."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import paddle
from paddle import nn
from paddle.vision import models

from bench import compute_relative_error
from bench.zoo import MIN_SENSITIVITY, compute_sensitivity, make_images
from tests.conformance.command import check_errors, run_model

ARCHITECTURES = ["LeNet", *(name for name in models.__all__ if name.islower())]

# For the architectures whose linear layers constrain the image size, or that need large images.
SHAPES = {
    "LeNet": [(1, 28, 28), (1, 29, 30)],
    "alexnet": [(3, 224, 224), (3, 230, 241)],
    "googlenet": [(3, 224, 224), (3, 225, 226)],
    "inception_v3": [(3, 299, 299), (3, 171, 203)],
}
DEFAULT_SHAPES = [(3, 224, 224), (3, 131, 170)]


def seed_weights(layer):
    """Initialises `layer` so that it preserves the variance of the activations."""
    if isinstance(layer, nn.BatchNorm2D | nn.BatchNorm):
        layer.weight.set_value(paddle.uniform(layer.weight.shape, min=0.3, max=0.7))
        layer.bias.set_value(paddle.uniform(layer.bias.shape, min=-0.1, max=0.4))
        layer._momentum = 0.0
    elif isinstance(layer, nn.Conv2D | nn.Linear):
        shape = layer.weight.shape
        fan_in = shape[0] if isinstance(layer, nn.Linear) else np.prod(shape[1:])
        layer.weight.set_value(paddle.randn(shape) * float(np.sqrt(2 / fan_in)))


def build_seeded_model(architecture, shape):
    paddle.seed(0)
    model = getattr(models, architecture)()
    model.apply(seed_weights)
    with paddle.no_grad():  # Calibrates each batch norm's statistics.
        model(paddle.to_tensor(make_images(4, shape, seed=1)))
    model.eval()
    return model


def run_kiln_and_paddle(model, x, sizes):
    """Returns Kiln's outputs and Paddle's, for an export with the input shape [None, *sizes]."""
    with paddle.no_grad():
        expected = [y.numpy() for y in paddle.utils.flatten(model(paddle.to_tensor(x)))]
    image = paddle.static.InputSpec([None, *sizes], "float32", "x")
    with tempfile.TemporaryDirectory() as directory:
        paddle.jit.save(model, f"{directory}/inference", [image])
        return run_model(directory, {"x": x})[0], expected


def check_architecture(architecture):
    shapes = SHAPES.get(architecture, DEFAULT_SHAPES)
    model, errors, sensitivities = build_seeded_model(architecture, shapes[0]), [], []
    for batch, shape in enumerate(shapes, 2):
        # Paddle can export ShuffleNet only for one height and width at a time.
        sizes = shape if "shufflenet" in architecture else (shape[0], None, None)
        outputs, expected = run_kiln_and_paddle(model, make_images(batch, shape), sizes)
        errors += [compute_relative_error(*pair) for pair in zip(outputs, expected, strict=True)]
        sensitivities.append(compute_sensitivity(expected[0]))
    assert max(sensitivities) >= MIN_SENSITIVITY, (
        f"sensitivities {sensitivities} are below {MIN_SENSITIVITY}"
    )
    return f"{check_errors(errors)}; sensitivity {max(sensitivities):.2f}"


def check_in_subprocess(architecture):
    """Paddle can crash after many exports in one process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(check_architecture, architecture).result()


def list_checks():
    for architecture in ARCHITECTURES:
        yield f"paddle.vision {architecture}", partial(check_in_subprocess, architecture)
