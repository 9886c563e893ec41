"""ONNX Runtime's ops on weights that are quantised in blocks, against its own results."""

from math import ceil

import numpy as np

from tests.conformance.formats.onnx_quantized_case import (
    INT4,
    UINT4,
    QuantizedCase,
    sample_integers,
    sample_scales,
)

BLOCK_SIZE = 16
COLUMN_COUNT = 5


def make_matmul_case(bit_count: int, depth: int) -> QuantizedCase:
    block_count = ceil(depth / BLOCK_SIZE)
    op = (
        f"com.microsoft.MatMulNBits<K = {depth}, N = {COLUMN_COUNT}, bits = {bit_count}, "
        f"block_size = {BLOCK_SIZE}>"
    )
    # ONNX Runtime has floating-point zero points only for 4 bits.
    float_zero_points = f"y4 = {op}(x, b, scales, float_zeros)" if bit_count == 4 else ""
    return QuantizedCase(
        f"matmul_{bit_count}_bits_depth_{depth}",
        21,
        f"float[n=2, t=3, {depth}] x, float[{depth}] row",
        f"""
        y0 = {op}(x, b, scales)
        y1 = {op}(x, b, scales, zeros)
        y2 = {op}(x, b, flat_scales, zeros, "", bias)
        y3 = {op}(row, b, scales)
        {float_zero_points}
        """,
        constants={
            "b": sample_integers(np.uint8, COLUMN_COUNT, block_count, BLOCK_SIZE * bit_count // 8),
            "scales": sample_scales(COLUMN_COUNT, block_count),
            "flat_scales": sample_scales(COLUMN_COUNT * block_count),
            "zeros": sample_integers(np.uint8, COLUMN_COUNT, ceil(block_count * bit_count / 8)),
            "float_zeros": sample_scales(COLUMN_COUNT, block_count, magnitude=7),
            "bias": sample_scales(COLUMN_COUNT, magnitude=1),
        },
    )


CASES = [
    *(make_matmul_case(bit_count, 41) for bit_count in (2, 4, 8)),
    make_matmul_case(4, 64),
    # Every block of x spans [-127, 127] in integers, so rounding it to 8 bits changes nothing.
    QuantizedCase(
        "matmul_int8_accuracy",
        21,
        "float[m=3, 64] x",
        """
        y0 = com.microsoft.MatMulNBits<K = 64, N = 8, block_size = 32, accuracy_level = 4>
            (x, b, scales)
        y1 = com.microsoft.MatMulNBits<K = 64, N = 8, block_size = 32>
            (x, empty, scales, "", "", bias)
        """,
        values={
            "x": np.where(np.arange(64) % 32, sample_integers(np.int8, 3, 64, bit_count=7), 127)
        },
        constants={
            "b": sample_integers(np.uint8, 8, 2, 16),
            "empty": np.zeros((8, 0, 16), np.uint8),
            "scales": sample_scales(8, 2),
            "bias": sample_scales(8),
        },
    ),
    # Every product and sum is exact in f16.
    QuantizedCase(
        "half_block_weights",
        21,
        "float[m=3, 32] x, int64[k=2] indices",
        """
        narrow = Cast<to = 10>(x)
        product = com.microsoft.MatMulNBits<K = 32, N = 4, block_size = 16>(narrow, b, scales)
        y0 = Cast<to = 1>(product)
        rows = com.microsoft.GatherBlockQuantized<block_size = 16>(table, indices, scales)
        y1 = Cast<to = 1>(rows)
        weights = DequantizeLinear<axis = 0, block_size = 16>(signed, signed_scales)
        standard_product = MatMul(narrow, weights)
        y2 = Cast<to = 1>(standard_product)
        """,
        values={"x": sample_integers(np.int8, 3, 32, bit_count=2), "indices": [3, 0]},
        constants={
            "b": sample_integers(np.uint8, 4, 2, 8),
            "table": sample_integers(np.uint8, 4, 16),
            "scales": np.float16([[1, 0.5], [0.5, 1], [2, 1], [1, 1]]),
            "signed": sample_integers(INT4, 32, 2, bit_count=4),
            "signed_scales": np.float16([[1, 0.5], [0.5, 2]]),
        },
    ),
    QuantizedCase(
        "matmul_bnb4",
        21,
        "float[n=2, t=3, 21] x",
        """
        y0 = com.microsoft.MatMulBnb4<K = 21, N = 5, block_size = 16, quant_type = 0>(x, b, scales)
        y1 = com.microsoft.MatMulBnb4<K = 21, N = 5, block_size = 16, quant_type = 1>(x, b, scales)
        """,
        constants={"b": sample_integers(np.uint8, 53), "scales": sample_scales(7)},
    ),
    QuantizedCase(
        "gather_block_quantized",
        21,
        "int64[n=2, t=3] indices, int32[k=3] outside",
        """
        y0 = com.microsoft.GatherBlockQuantized<block_size = 16>(signed, indices, scales)
        y1 = com.microsoft.GatherBlockQuantized<block_size = 16>
            (unsigned, indices, scales, unsigned_zeros)
        y2 = com.microsoft.GatherBlockQuantized<block_size = 16>(unsigned, indices, scales)
        y3 = com.microsoft.GatherBlockQuantized<block_size = 16, gather_axis = 1>
            (signed, indices, scales)
        y4 = com.microsoft.GatherBlockQuantized<block_size = 16>(packed, indices, scales)
        y5 = com.microsoft.GatherBlockQuantized<block_size = 16>
            (packed, indices, scales, packed_zeros)
        y6 = com.microsoft.GatherBlockQuantized<block_size = 16, bits = 8>
            (bytes, indices, scales, byte_zeros)
        y7 = com.microsoft.GatherBlockQuantized<block_size = 32, bits = 2>(packed, indices, scales)
        y8 = com.microsoft.GatherBlockQuantized<block_size = 16>(signed, outside, scales)
        """,
        values={"indices": [[0, 6, -1], [3, -7, 3]], "outside": [7, 2, -8]},
        constants={
            "signed": sample_integers(INT4, 7, 37, bit_count=4),
            "unsigned": sample_integers(UINT4, 7, 37, bit_count=4),
            "unsigned_zeros": sample_integers(UINT4, 7, 3, bit_count=4),
            "packed": sample_integers(np.uint8, 7, 24),
            "packed_zeros": sample_integers(np.uint8, 7, 2),
            "bytes": sample_integers(np.uint8, 7, 48),
            "byte_zeros": sample_integers(np.uint8, 7, 3),
            "scales": sample_scales(7, 3),
        },
    ),
]

REJECTED_CASES = [
    QuantizedCase(
        "unusual_blocks",
        21,
        "float[1, 16] x, uint8[1, 1, 8] b, float[1] scales, int32[16] groups",
        """
        y0 = com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 16, bits = 3>(x, b, scales)
        y1 = com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 16>(x, b, scales, "", groups)
        y2 = com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 16, weight_prepacked = 1>
            (x, b, scales)
        y3 = com.microsoft.MatMulNBits<K = 16, N = 1, block_size = 0>(x, b, scales)
        y4 = com.microsoft.MatMulBnb4<K = 16, N = 1, block_size = 16, quant_type = 2>(x, b, scales)
        """,
    )
]
