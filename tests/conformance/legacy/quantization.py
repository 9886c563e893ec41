"""The quantisation ops of .pdmodel files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import paddle
from paddle.base.layer_helper import LayerHelper
from paddle.nn import functional

from tests.conformance.cases import literal_input, normal_input
from tests.conformance.legacy.case import Case, append_op, create_weights

Variable = Any
Outputs = Iterator[Variable]

TIES = literal_input([-200, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 126.5, 300], "float32", True)
CHANNEL_SCALES = [0.9, 1.7, 0.4]


def create_constant(values: npt.ArrayLike) -> Variable:
    array = np.asarray(values, "float32")
    initializer = paddle.nn.initializer.Assign(array)
    return paddle.static.create_parameter(array.shape, "float32", default_initializer=initializer)


def create_integer_weights(*shape: int) -> Variable:
    return create_constant(np.random.default_rng(0).integers(-128, 128, shape))


def append_linear(name: str, x: Variable, scales: list[float], **attributes: object) -> Variable:
    inputs = {"X": x, "Scale": create_constant(scales), "ZeroPoint": create_constant([0])}
    return append_op(name, inputs, result_slot="Y", **{"quant_axis": -1, **attributes})


def append_round_trip(x: Variable, scales: list[float], **attributes: object) -> Variable:
    integers = append_linear("quantize_linear", x, scales, **attributes)
    return append_linear("dequantize_linear", integers, scales, **attributes)


def append_fake_op(
    name: str, inputs: dict[str, Variable], scale: Variable = None, **attributes: object
) -> tuple[Variable, Variable]:
    """Returns the variables of Out and OutScale. The latter is `scale`, if that is given."""
    helper = LayerHelper(name)
    result = helper.create_variable_for_type_inference("float32")
    scale = helper.create_variable_for_type_inference("float32") if scale is None else scale
    outputs = {"Out": result, "OutScale": scale}
    helper.append_op(type=name, inputs=inputs, outputs=outputs, attrs=attributes)
    return result, scale


def linear_quantization(x: Variable, ties: Variable) -> Outputs:
    for round_type in (0, 1):
        yield append_linear("quantize_linear", ties, [127], round_type=round_type)
        yield append_round_trip(x, CHANNEL_SCALES, quant_axis=1, round_type=round_type)
    for bit_count in (4, 12):
        yield append_round_trip(x, [1.3], bit_length=bit_count)
    yield append_round_trip(x, [1.3], only_observer=True)
    yield append_round_trip(x, [0])
    for weights in (create_integer_weights(3, 3, 2, 2), create_weights(3, 3, 2, 2)):
        filters = append_linear("dequantize_linear", weights, CHANNEL_SCALES, quant_axis=0)
        yield functional.conv2d(append_round_trip(x, [2.1]), filters)


def fake_quantization(x: Variable, ties: Variable) -> Outputs:
    for name in ("quantize", "quantize_dequantize"):
        yield from append_fake_op(f"fake_{name}_abs_max", {"X": x}, bit_length=6)
        scale = create_constant([127])
        inputs = {"X": ties, "InScale": scale}
        yield append_fake_op(f"fake_{name}_moving_average_abs_max", inputs, scale, is_test=True)[0]
    for axis in (0, 1):
        name = "fake_channel_wise_quantize_dequantize_abs_max"
        yield from append_fake_op(name, {"X": x}, quant_axis=axis)
    yield append_fake_op("moving_average_abs_max_scale", {"X": x}, is_test=True)[0]

    saved_scales = create_constant(CHANNEL_SCALES)
    name = "fake_channel_wise_quantize_abs_max"
    integers, scales = append_fake_op(name, {"X": x}, saved_scales, quant_axis=1, is_test=True)
    inputs = {"X": integers, "Scales": [scales]}
    yield append_op("fake_channel_wise_dequantize_max_abs", inputs, quant_axis=1)


def frozen_quantization(x: Variable) -> Outputs:
    """Products of integers, which are dequantised afterwards."""
    scale = create_constant([2.1])
    inputs = {"X": x, "InScale": scale}
    integers, _ = append_fake_op("fake_quantize_range_abs_max", inputs, scale, is_test=True)
    sums = functional.conv2d(integers, create_integer_weights(3, 3, 2, 2))
    yield append_op("fake_dequantize_max_abs", {"X": sums, "Scale": scale}, max_range=16129.0)
    for product, axis in ((sums, 1), (integers @ create_integer_weights(5, 3), 3)):
        inputs = {"X": product, "Scales": [create_constant(CHANNEL_SCALES), scale]}
        yield append_op(
            "fake_channel_wise_dequantize_max_abs", inputs, quant_bits=[8, 7], x_num_col_dims=axis
        )


IMAGES = normal_input(-2, 3, -4, 5)
CASES = [
    Case(linear_quantization, (IMAGES, TIES), is_fixture=True),
    Case(fake_quantization, (IMAGES, TIES), is_fixture=True),
    Case(frozen_quantization, (IMAGES,), is_fixture=True),
]
