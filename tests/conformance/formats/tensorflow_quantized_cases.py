"""TensorFlow's quantisation ops over their attributes. Importing this registers the cases."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from tests.conformance.cases import literal_input, normal_input
from tests.conformance.formats.tensorflow_case import case, tf

raw = tf.raw_ops
Outputs = Iterator[tf.Tensor]

TIES = literal_input([-200, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 126.5, 300], "float32", True)
LOWS, HIGHS = [-1.1, 0.3, -2.3], [0.9, 1.7, -0.4]
MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")


@case(normal_input(-4, 3), TIES, literal_input(-0.7, "float32"))
def fake_quantization(x: tf.Tensor, ties: tf.Tensor, low: tf.Tensor) -> Outputs:
    yield raw.FakeQuantWithMinMaxArgs(inputs=x)
    yield raw.FakeQuantWithMinMaxArgs(inputs=ties, min=-128, max=127)
    yield raw.FakeQuantWithMinMaxVars(inputs=x, min=0.0, max=0.0)
    for bit_count, is_narrow in ((8, True), (3, False), (16, False)):
        options = {"inputs": x, "num_bits": bit_count, "narrow_range": is_narrow}
        yield raw.FakeQuantWithMinMaxVars(min=low, max=1.3, **options)
        yield raw.FakeQuantWithMinMaxVarsPerChannel(min=LOWS, max=HIGHS, **options)


@case(normal_input(-4, 3), TIES)
def quantize_and_dequantize(x: tf.Tensor, ties: tf.Tensor) -> Outputs:
    for mode in ("HALF_TO_EVEN", "HALF_UP"):
        yield raw.QuantizeAndDequantizeV2(
            input=ties, input_min=-128.0, input_max=127.0, range_given=True, round_mode=mode
        )
    bounds = {"input_min": -1.1, "input_max": 0.9}
    for is_signed, has_range in product((False, True), repeat=2):
        options = {"signed_input": is_signed, "range_given": has_range}
        yield raw.QuantizeAndDequantizeV4(input=x, narrow_range=True, **bounds, **options)
        yield raw.QuantizeAndDequantizeV3(
            input=x, input_min=LOWS, input_max=[0.9, 1.7, 0.4], num_bits=5, axis=1, **options
        )
    yield raw.QuantizeAndDequantizeV2(input=x, num_bits=12, **bounds)
    yield raw.QuantizeAndDequantizeV2(input=x * 0, **bounds)
    yield raw.QuantizeAndDequantizeV2(
        input=tf.transpose(x), input_min=LOWS, input_max=HIGHS, axis=0
    )


def list_round_trip(x: tf.Tensor, dtype: tf.DType, mode: str, **options: object) -> Outputs:
    """Yields the dequantised result of QuantizeV2, and the range that it chose."""
    has_axis = "axis" in options
    values, low, high = raw.QuantizeV2(
        input=x,
        min_range=LOWS if has_axis else -1.1,
        max_range=HIGHS if has_axis else 0.83,
        T=dtype,
        mode=mode,
        **options,
    )
    yield raw.Dequantize(input=values, min_range=low, max_range=high, mode=mode, **options)
    yield tf.stack([low, high])


@case(normal_input(-4, 3), TIES)
def quantize_v2(x: tf.Tensor, ties: tf.Tensor) -> Outputs:
    """With narrow_range, TensorFlow does not substitute oneDNN's kernel, whose results differ from
    its own. Only the mode SCALED reads that attribute."""
    for dtype, mode in product((tf.quint8, tf.qint8, tf.qint16), MODES):
        yield from list_round_trip(x, dtype, mode, narrow_range=mode != "SCALED")
    yield from list_round_trip(x, tf.quint8, "MIN_COMBINED", axis=1)
    yield from list_round_trip(x, tf.qint8, "SCALED", axis=1, narrow_range=True)
    for mode in ("HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"):
        bounds = {"min_range": -127.0, "max_range": 127.0, "mode": "SCALED", "narrow_range": True}
        values = raw.QuantizeV2(input=ties, T=tf.qint8, round_mode=mode, **bounds).output
        yield raw.Dequantize(input=values, **bounds)
    yield raw.QuantizeV2(input=x, min_range=0.0, max_range=0.0, T=tf.quint8).output_max


@case(normal_input(-2, 4))
def quantized_constants(x: tf.Tensor) -> Outputs:
    integers = np.arange(12).reshape(4, 3) * 23
    for weights in (tf.constant(integers, tf.quint8), tf.constant(integers - 128, tf.qint8)):
        for mode in MODES:
            yield x @ raw.Dequantize(input=weights, min_range=-1.1, max_range=0.9, mode=mode)
        for low, high in ((0.3, 1.7), (0.4, 0.4)):
            yield raw.Dequantize(input=weights, min_range=low, max_range=high, mode="MIN_FIRST")
