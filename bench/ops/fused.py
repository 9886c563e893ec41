"""f32 workloads of several ops, which a compiler can fuse into one kernel."""

from collections.abc import Callable

import numpy as np

from bench import Array
from bench.ops.case import Shape
from bench.ops.case_generator import CaseGenerator


def make_scalar(value: float) -> Array:
    return np.array(value, np.float32)


def sample_matrix_shape(gen: CaseGenerator) -> Shape:
    """The row length is a typical hidden size of a model, unless the case is tiny."""
    row_length = gen.sample_log_uniform(
        min(64, gen.element_count / 4), min(4096, gen.element_count / 2)
    )
    gen.case.dynamic_axes = min(gen.case.dynamic_axes, 1)
    return max(gen.element_count // row_length, 2), row_length


def generate_elementwise_chain(gen: CaseGenerator) -> None:
    """tanh(a * b + a) * sigmoid(b) + exp(-|a|)"""
    shape, case = gen.sample_shape(), gen.case
    a, b = gen.add_input(shape), gen.add_input(shape)
    activation = case("primitive_tanh", case("add", case("multiply", a, b), a))
    gated = case("multiply", activation, case("sigmoid", b))
    case("add", gated, case("primitive_exp", case("primitive_negative", case("primitive_abs", a))))


def generate_bias_gelu(gen: CaseGenerator) -> None:
    shape = sample_matrix_shape(gen)
    gen.case(
        "gelu", gen.case("add", gen.add_input(shape), gen.make_array(shape[1:])), approximate=False
    )


def generate_softmax(gen: CaseGenerator) -> None:
    gen.case("softmax", gen.add_input(sample_matrix_shape(gen)), axis=1)


def generate_layer_norm(gen: CaseGenerator) -> None:
    shape = sample_matrix_shape(gen)
    gen.case(
        "layer_norm", gen.add_input(shape), gen.make_array(shape[1:]), gen.make_array(shape[1:])
    )


def generate_rms_norm(gen: CaseGenerator) -> None:
    shape, case = sample_matrix_shape(gen), gen.case
    x = gen.add_input(shape)
    mean_square = case(
        "reduce_mean", case("primitive_power", x, make_scalar(2)), axes=[1], keep_dim=True
    )
    rms = case("primitive_sqrt", case("add", mean_square, make_scalar(1e-6)))
    case("multiply", case("primitive_divide", x, rms), gen.make_array(shape[1:]))


def generate_decomposed_batchnorm(gen: CaseGenerator) -> None:
    shape, case = gen.sample_factors(gen.element_count, 4), gen.case
    case.dynamic_axes = min(case.dynamic_axes, 1)
    x = gen.add_input(shape)
    scale, bias, mean, variance = (gen.make_array((shape[1], 1, 1), 0.1) for _ in range(4))
    standard_deviation = case("primitive_sqrt", case("add", variance, make_scalar(1e-5)))
    normalised = case("primitive_divide", case("primitive_subtract", x, mean), standard_deviation)
    case("add", case("multiply", normalised, scale), bias)


def generate_product_sum(gen: CaseGenerator) -> None:
    shape = sample_matrix_shape(gen)
    product = gen.case("multiply", gen.add_input(shape), gen.add_input(shape))
    gen.case("reduce_sum", product, axes=gen.choose([1], [1], [0], [0, 1]))


FUSED_WORKLOADS: dict[str, Callable[[CaseGenerator], None]] = {
    "elementwise chain": generate_elementwise_chain,
    "bias + gelu": generate_bias_gelu,
    "softmax of rows": generate_softmax,
    "layer norm of rows": generate_layer_norm,
    "RMS norm": generate_rms_norm,
    "batchnorm from primitives": generate_decomposed_batchnorm,
    "sum of a product": generate_product_sum,
}
