"""All quantised ONNX cases. Those of the standard domain are here, and are compared with the onnx
package's evaluator."""

import numpy as np

from tests.conformance.formats import onnx_block_cases, onnx_qlinear_cases
from tests.conformance.formats.onnx_quantized_case import (
    INT4,
    UINT4,
    QuantizedCase,
    sample_integers,
    sample_scales,
)

CASES = [
    *onnx_block_cases.CASES,
    *onnx_qlinear_cases.CASES,
    QuantizedCase(
        "quantize_linear",
        23,
        "float[n=3, 10] x, float[c=1] given_scale",
        """
        y0 = QuantizeLinear(x, half)
        y1 = QuantizeLinear(x, half, odd)
        y2 = QuantizeLinear<axis = -1>(x, column_scales, column_zeros)
        y3 = QuantizeLinear<block_size = 4>(blocked, block_scales, block_zeros)
        y4 = QuantizeLinear<output_dtype = 5>(x, tiny)
        y5 = DequantizeLinear(y1, half, odd)
        y6 = DequantizeLinear<axis = -1>(y2, column_scales, column_zeros)
        y7 = DequantizeLinear<block_size = 4>(y3, block_scales, block_zeros)
        y8 = DequantizeLinear(y4, tiny)
        y9 = DequantizeLinear(bias, tiny)
        y10 = QuantizeLinear(x, given_scale)
        y11, y12, y13 = DynamicQuantizeLinear(x)
        zeros = Sub(x, x)
        y14, y15, y16 = DynamicQuantizeLinear(zeros)
        positive = Abs(x)
        y17, y18, y19 = DynamicQuantizeLinear(positive)
        narrow = Cast<to = 10>(x)
        y20 = QuantizeLinear<output_dtype = 5>(narrow, narrow_scale)
        y21 = QuantizeLinear<output_dtype = 5, precision = 10, axis = -1>(x, column_scales)
        narrow_result = DequantizeLinear(y20, narrow_scale)
        y22 = Cast<to = 1>(narrow_result)
        y23 = QuantizeLinear<precision = 11>(near_ties, tenth)
        y24 = QuantizeLinear(near_ties, tenth)
        """,
        values={"x": (np.arange(30).reshape(3, 10) - 12) ** 3 / 36 - 0.25, "given_scale": [0.7]},
        uses_reference_evaluator=True,
        constants={
            "half": np.float32(0.5),
            "tiny": np.float32(0.003),
            "narrow_scale": np.float16(0.013),
            "near_ties": np.float32([0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95]),
            "tenth": np.float32(0.1),
            "odd": np.int8(-3),
            "bias": np.int32([-(2**31), -70000, 0, 2**24 + 1]),
            "column_scales": sample_scales(10),
            "column_zeros": sample_integers(np.uint8, 10),
            "blocked": sample_scales(3, 10, magnitude=1) - 1,
            "block_scales": sample_scales(3, 3),
            "block_zeros": sample_integers(np.int8, 3, 3),
        },
    ),
    QuantizedCase(
        "integer_products",
        21,
        "uint8[n=2, m=3, 20] a, uint8[1, 4, h=5, w=6] x, int8[m=3, 20] signed",
        """
        y0 = MatMulInteger(a, b)
        y1 = MatMulInteger(a, b, zero, b_zeros)
        y2 = MatMulInteger(signed, unsigned_b, signed_zero, zero)
        y3 = QLinearMatMul(a, scale, zero, b, b_scales, b_zeros, result_scale, zero)
        y4 = QLinearMatMul(signed, scale, signed_zero, b, scale, signed_zero, result_scale,
            signed_zero)
        y5 = ConvInteger<pads = [1, 0, 2, 1]>(x, filter, zero, filter_zeros)
        y6 = ConvInteger<strides = [2, 1]>(x, filter)
        y7 = QLinearConv<pads = [1, 1, 1, 1]>(x, scale, zero, filter, filter_scales, filter_zeros,
            result_scale, zero, bias)
        y8 = QLinearConv<group = 4, dilations = [2, 1]>(x, scale, zero, depthwise, scale,
            signed_zero, result_scale, zero)
        y9 = QLinearMatMul(a, narrow_scale, zero, b, narrow_scale, signed_zero, narrow_result_scale,
            zero)
        """,
        values={
            "a": sample_integers(np.uint8, 2, 3, 20),
            "x": sample_integers(np.uint8, 1, 4, 5, 6),
            "signed": sample_integers(np.int8, 3, 20),
        },
        uses_reference_evaluator=True,
        constants={
            "b": sample_integers(np.int8, 20, 5),
            "unsigned_b": sample_integers(np.uint8, 20, 5),
            "b_scales": sample_scales(5),
            "b_zeros": sample_integers(np.int8, 5, bit_count=5),
            "filter": sample_integers(np.int8, 3, 4, 3, 3),
            "depthwise": sample_integers(np.int8, 4, 1, 2, 3),
            "filter_scales": sample_scales(3),
            "filter_zeros": sample_integers(np.int8, 3, bit_count=5),
            "bias": sample_integers(np.int32, 3, bit_count=14),
            "scale": np.float32(0.021),
            "result_scale": np.float32(0.13),
            "narrow_scale": np.float16(0.021),
            "narrow_result_scale": np.float16(0.13),
            "zero": np.uint8(121),
            "signed_zero": np.int8(-7),
        },
    ),
    # A pair of such products overflows the i16 sums of x86's vpmaddubsw.
    QuantizedCase(
        "extreme_integer_products",
        21,
        "uint8[m=2, 64] a, uint8[1, 8, h=4, 3] x",
        """
        y0 = MatMulInteger(a, b)
        y1 = QLinearMatMul(a, one, zero, b, one, signed_zero, result_scale, middle)
        y2 = ConvInteger<pads = [1, 1, 1, 1]>(x, filter)
        y3 = QLinearConv<pads = [1, 1, 1, 1]>(x, one, zero, filter, one, signed_zero, result_scale,
            middle)
        """,
        values={"a": np.full((2, 64), 255), "x": np.full((1, 8, 4, 3), 255)},
        uses_reference_evaluator=True,
        constants={
            "b": np.tile(np.int8([-128, 127]), (64, 1)),
            "filter": np.repeat(np.int8([-128, 127]), 72).reshape(2, 8, 3, 3),
            "one": np.float32(1),
            "result_scale": np.float32(20000),
            "zero": np.uint8(0),
            "middle": np.uint8(128),
            "signed_zero": np.int8(0),
        },
    ),
    # With an odd zero point, the matmul and the convolution break ties differently.
    QuantizedCase(
        "requantized_ties",
        21,
        "uint8[1, 1, m=8, 1] x",
        """
        y0 = QLinearMatMul(x, half, odd, weight, one, zero, one, odd)
        y1 = QLinearConv(x, half, odd, weight, one, zero, one, odd)
        """,
        values={"x": np.arange(8).reshape(1, 1, 8, 1)},
        uses_reference_evaluator=True,
        constants={
            "weight": np.ones((1, 1, 1, 1), np.uint8),
            "half": np.float32(0.5),
            "one": np.float32(1),
            "zero": np.uint8(0),
            "odd": np.uint8(3),
        },
    ),
    QuantizedCase(
        "int4_tensors",
        23,
        "float[n=2, 21] x, int64[k=3] indices",
        """
        weights = DequantizeLinear<axis = 0, block_size = 8>(signed, block_scales, signed_zeros)
        y0 = MatMul(x, weights)
        y1 = DequantizeLinear(listed_unsigned, column_scales, listed_zeros)
        node = Constant<value = int4[3] {248, 7}>()
        y2 = Cast<to = 6>(node)
        transposed = Transpose(signed)
        reshaped = Reshape(transposed, shape)
        gathered = Gather(reshaped, indices)
        y3 = Cast<to = 1>(gathered)
        copied_zero = Identity(zero)
        narrow = QuantizeLinear(x, scale, copied_zero)
        y4 = DequantizeLinear(narrow, scale, zero)
        symmetric = QuantizeLinear<output_dtype = 22>(x, scale)
        y5 = Cast<to = 3>(symmetric)
        wrapped = Cast<to = 22>(indices)
        y6 = Cast<to = 3>(wrapped)
        unsigned = CastLike(signed, zero)
        y7 = Cast<to = 2>(unsigned)
        """,
        values={"indices": [-10, 0, 14]},
        has_external_data=True,
        uses_reference_evaluator=True,
        constants={
            "signed": sample_integers(INT4, 21, 15, bit_count=4),
            "block_scales": sample_scales(3, 15),
            "signed_zeros": sample_integers(INT4, 3, 15, bit_count=4),
            "listed_unsigned": sample_integers(UINT4, 3, 5, bit_count=4),
            "listed_zeros": sample_integers(UINT4, 5, bit_count=4),
            "column_scales": sample_scales(5),
            "shape": np.int64([35, 9]),
            "scale": np.float32(0.1),
            "zero": np.array(5, UINT4),
        },
    ),
]

REJECTED_CASES = [
    *onnx_block_cases.REJECTED_CASES,
    QuantizedCase("int4_input", 21, "int4[3] packed", "y = Cast<to = 1>(packed)"),
    QuantizedCase("int4_output", 21, "float[3] x", "y = Cast<to = 22>(x)"),
    QuantizedCase(
        "int4_arithmetic",
        21,
        "float[3] x",
        "narrow = Cast<to = 21>(x) sum = Add(narrow, narrow) y = Cast<to = 1>(sum)",
    ),
]
