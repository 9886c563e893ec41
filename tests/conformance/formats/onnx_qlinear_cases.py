"""The 8-bit ops that ONNX Runtime's quantiser writes, against its own results.

Signed weights have 7 bits, because its kernels for AVX2 saturate the sum of two products.
"""

from typing import Any

import numpy as np

from tests.conformance.formats.onnx_quantized_case import (
    QuantizedCase,
    sample_integers,
    sample_scales,
)

PARAMETERS = "scale, zero"
RESULT_PARAMETERS = "result_scale, result_zero"
BOTH_PARAMETERS = f"{PARAMETERS}, {RESULT_PARAMETERS}"


def make_parameters(dtype: type[np.integer[Any]]) -> dict[str, Any]:
    lowest = np.iinfo(dtype).min
    return {
        "scale": np.float32(0.0317),
        "zero": dtype(lowest + 121),
        "other_scale": np.float32(0.0131),
        "other_zero": dtype(lowest + 90),
        "result_scale": np.float32(0.0433),
        "result_zero": dtype(lowest + 135),
        "unit_scale": np.float32(1 / 256),
        "lowest": dtype(lowest),
    }


def make_qlinear_case(dtype: type[np.integer[Any]]) -> QuantizedCase:
    other = "other_scale, other_zero"
    return QuantizedCase(
        f"qlinear_{dtype.__name__}",
        21,
        f"{dtype.__name__}[n=2, 3, h=5, 4] x, bool[4] condition, float[2, m=3] floats",
        f"""
        y0 = com.microsoft.QLinearAdd(x, {PARAMETERS}, row, {other}, {RESULT_PARAMETERS})
        y1 = com.microsoft.QLinearMul(x, {PARAMETERS}, row, {other}, {RESULT_PARAMETERS})
        y2 = com.microsoft.QLinearAdd(row, {other}, x, {PARAMETERS}, {RESULT_PARAMETERS})
        y3 = com.microsoft.QLinearSigmoid(x, {PARAMETERS}, unit_scale, lowest)
        y4 = com.microsoft.QLinearLeakyRelu<alpha = 0.2>(x, {BOTH_PARAMETERS})
        y5 = com.microsoft.QLinearSoftmax<opset = 13, axis = 1>(x, {PARAMETERS}, unit_scale, lowest)
        y6 = com.microsoft.QLinearSoftmax<opset = 11, axis = 2>(x, {PARAMETERS}, unit_scale, lowest)
        y7 = com.microsoft.QLinearSoftmax<opset = 11>(x, {PARAMETERS}, unit_scale, lowest)
        y8 = com.microsoft.QLinearWhere
            (condition, x, {PARAMETERS}, row, {other}, {RESULT_PARAMETERS})
        y9 = com.microsoft.QLinearConcat<axis = 2>
            ({RESULT_PARAMETERS}, x, {PARAMETERS}, x, {other})
        y10 = com.microsoft.QLinearAveragePool<kernel_shape = [3, 2], strides = [2, 1],
            pads = [1, 0, 1, 1]>(x, {BOTH_PARAMETERS})
        y11 = com.microsoft.QLinearAveragePool<kernel_shape = [2, 3], pads = [1, 1, 0, 1],
            count_include_pad = 1, channels_last = 1>(x, {BOTH_PARAMETERS})
        y12 = com.microsoft.QLinearGlobalAveragePool(x, {BOTH_PARAMETERS})
        y13 = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(x, {BOTH_PARAMETERS})
        y14 = com.microsoft.QuantizeLinear(floats, {PARAMETERS})
        y15 = com.microsoft.DequantizeLinear<axis = 3>(x, row_scales, row)
        """,
        values={"x": sample_integers(dtype, 2, 3, 5, 4), "condition": [1, 0, 0, 1]},
        constants={
            "row": sample_integers(dtype, 4),
            "row_scales": sample_scales(4),
            **make_parameters(dtype),
        },
    )


def make_lstm_weights(name: str, depth: int, *scale_shape: int) -> dict[str, Any]:
    """Returns the weights of two directions with a hidden size of 3."""
    return {
        name: sample_integers(np.int8, 2, depth, 12, bit_count=7),
        f"{name}_scale": sample_scales(*scale_shape),
        f"{name}_zero": np.zeros(scale_shape, np.int8),
    }


CASES = [
    make_qlinear_case(np.uint8),
    make_qlinear_case(np.int8),
    # ONNX Runtime defines QLinearReduceMean and omitted zero points, but cannot run them.
    QuantizedCase(
        "qlinear_without_a_cpu_kernel",
        13,
        "uint8[n=2, 3, m=5] x",
        f"""
        y0 = com.microsoft.QLinearReduceMean<axes = [0, -1], keepdims = 0>(x, {BOTH_PARAMETERS})
        y1 = com.microsoft.QLinearAdd(x, scale, "", x, other_scale, "", result_scale)
        """,
        values={"x": sample_integers(np.uint8, 2, 3, 5)},
        reference_body=f"""
        floats = DequantizeLinear(x, {PARAMETERS})
        mean = ReduceMean<axes = [0, -1], keepdims = 0>(floats)
        y0 = QuantizeLinear(mean, {RESULT_PARAMETERS})
        a = DequantizeLinear(x, scale)
        b = DequantizeLinear(x, other_scale)
        sum = Add(a, b)
        y1 = QuantizeLinear(sum, result_scale)
        """,
        constants=make_parameters(np.uint8),
    ),
    QuantizedCase(
        "contrib_integer_products",
        21,
        "uint8[m=3, 20] a, float[n=2, m=3, 20] floats, uint8[1, h=5, 4, 2] x",
        f"""
        y0 = com.microsoft.QGemm(a, {PARAMETERS}, b, b_scales, b_zeros, bias, {RESULT_PARAMETERS})
        y1 = com.microsoft.QGemm<alpha = 0.7>(a, {PARAMETERS}, b, b_scales, b_zeros, bias)
        transposed_a = Transpose(a)
        transposed_b = Transpose(b)
        y2 = com.microsoft.QGemm<transA = 1, transB = 1, alpha = 0.3>
            (transposed_a, {PARAMETERS}, transposed_b, b_scales, b_zeros, "", {RESULT_PARAMETERS})
        y3 = com.microsoft.MatMulIntegerToFloat(a, b, scale, b_scales, zero, b_zeros, float_bias)
        y4 = com.microsoft.MatMulIntegerToFloat(a, b, scale, other_scale)
        y5 = com.microsoft.DynamicQuantizeMatMul(floats, b, b_scales, b_zeros, float_bias)
        y6 = com.microsoft.DynamicQuantizeMatMul(floats, b, scale)
        y7 = com.microsoft.QLinearConv<channels_last = 1, pads = [1, 0, 1, 1]>
            (x, {PARAMETERS}, filter, b_scales, signed_zero, {RESULT_PARAMETERS}, bias)
        """,
        values={
            "a": sample_integers(np.uint8, 3, 20),
            "x": sample_integers(np.uint8, 1, 5, 4, 2),
        },
        constants={
            "b": sample_integers(np.int8, 20, 5, bit_count=7),
            "filter": sample_integers(np.int8, 5, 2, 3, 2, bit_count=7),
            "b_scales": sample_scales(5, magnitude=0.01),
            "b_zeros": sample_integers(np.int8, 5, bit_count=3),
            "signed_zero": np.int8(0),
            "bias": sample_integers(np.int32, 5, bit_count=12),
            "float_bias": sample_scales(5, magnitude=1),
            **make_parameters(np.uint8),
        },
    ),
    QuantizedCase(
        "dynamic_quantize_lstm",
        21,
        "float[t=4, 1, 5] x, float[2, 1, 3] state",
        """
        y0, y1, y2 = com.microsoft.DynamicQuantizeLSTM<hidden_size = 3, direction = "bidirectional">
            (x, w, r, bias, "", state, state, peepholes, w_scale, w_zero, r_scale, r_zero)
        y3 = com.microsoft.DynamicQuantizeLSTM<hidden_size = 3, direction = "bidirectional">
            (x, w, r, "", "", "", "", "", column_w_scale, column_w_zero, column_r_scale,
            column_r_zero)
        """,
        "bias=2x24 peepholes=2x9",
        constants={
            **make_lstm_weights("w", 5, 2),
            **make_lstm_weights("r", 3, 2),
            **make_lstm_weights("column_w", 5, 2, 12),
            **make_lstm_weights("column_r", 3, 2, 12),
        },
    ),
    QuantizedCase(
        "quantized_embeddings",
        21,
        "int32[n=2, t=3] ids, int32[n=2, t=3] segments, int32[n=2, t=3] mask",
        """
        y0, y1 = com.microsoft.QEmbedLayerNormalization(ids, segments, words, positions, kinds,
            gain, shift, mask, scale, other_scale, result_scale, unit_scale, scale,
            zero, other_zero, result_zero, lowest, other_zero)
        """,
        values={
            "ids": [[6, 0, 2], [1, 1, 5]],
            "segments": [[0, 1, 1], [0, 0, 1]],
            "mask": [[1, 1, 1], [1, 1, 0]],
        },
        constants={
            "words": sample_integers(np.uint8, 7, 8),
            "positions": sample_integers(np.uint8, 4, 8),
            "kinds": sample_integers(np.uint8, 2, 8),
            "gain": sample_integers(np.uint8, 8),
            "shift": sample_integers(np.uint8, 8, bit_count=7),
            **make_parameters(np.uint8),
        },
    ),
]
