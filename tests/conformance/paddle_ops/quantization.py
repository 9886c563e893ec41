"""The quantisation ops of Paddle 3."""

from collections.abc import Iterator

import numpy as np
import paddle
from paddle import _C_ops, nn
from paddle.nn.quant.format import LinearDequanter, LinearQuanter

from tests.conformance.cases import literal_input, normal_input
from tests.conformance.paddle_ops.case import case

Outputs = Iterator[paddle.Tensor]

TIES = [-200, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 126.5, 300]


def create_round_trip(scales: list[float], **options: int) -> nn.Sequential:
    zeros = [0.0] * len(scales)
    return nn.Sequential(
        LinearQuanter(scales, zeros, **options), LinearDequanter(scales, zeros, **options)
    )


def create_quantized_layers() -> list[nn.Layer]:
    linear = nn.Linear(3, 2)
    linear.weight.set_value(np.float32([[-128, 127], [5, 0], [-33, 90]]))
    return [
        create_round_trip([127.0]),
        create_round_trip([1.3], bit_length=4),
        create_round_trip([0.9, 1.7, 0.4], quant_axis=1),
        linear,
        LinearDequanter([0.3, 0.7], [0.0, 0.0], quant_axis=1),
    ]


# Paddle 3.3 cannot export these layers with dynamic sizes, and its executor runs dequantize_linear
# as quantize_linear.
@case(
    normal_input(4, 3),
    literal_input(TIES, "float32"),
    layers=create_quantized_layers,
    is_fixture=True,
    uses_eager_mode=True,
)
def linear_quantization(x: paddle.Tensor, ties: paddle.Tensor, *layers: nn.Layer) -> Outputs:
    unit_step, narrow, per_channel, linear, dequantize_weights = layers
    yield from (unit_step(ties), narrow(x), per_channel(x))
    yield narrow(x) @ dequantize_weights(linear.weight)


@case(
    normal_input(-4, 3),
    literal_input(TIES, "float32", dynamic=True),
    literal_input([127], "float32"),
    is_fixture=True,
)
def fake_quantization(x: paddle.Tensor, ties: paddle.Tensor, scale: paddle.Tensor) -> Outputs:
    for round_type in (0, 1):
        yield from _C_ops.fake_quantize_dequantize_abs_max(x, 6, round_type)
        yield from _C_ops.fake_channel_wise_quantize_dequantize_abs_max(x, 8, round_type, 1)
        options = (None, None, 0.9, 8, True, round_type)
        yield _C_ops.fake_quantize_moving_average_abs_max(ties, scale, *options)[0]
        yield _C_ops.fake_quantize_dequantize_moving_average_abs_max(ties, scale, *options)[0]
    yield _C_ops.fake_quantize_range_abs_max(ties, scale, None, 10, 8, True, 1)[0]
    yield _C_ops.fake_dequantize_max_abs(*_C_ops.fake_quantize_abs_max(x, 8, 1), 127.0)


# Paddle 3.3 sets is_test when it saves this op, and then cannot run it.
@case(normal_input(-4, 3), is_fixture=True, uses_eager_mode=True)
def channel_quantization(x: paddle.Tensor) -> Outputs:
    integers, scales = _C_ops.fake_channel_wise_quantize_abs_max(x, 8, 1, 1, False)
    yield _C_ops.fake_channel_wise_dequantize_max_abs(integers, [scales], [8], 1, 1)
