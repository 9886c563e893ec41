"""Cases for the floating-point ops of ONNX Runtime's domain, com.microsoft, and for QAttention.

The notation is that of onnx_cases.py, with `ms.` for the domain.
"""

import re
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from tests.conformance.formats.onnx_cases import Case, format_constants


class ContribCase(Case):
    def build_model(self, dynamic: bool, random: np.random.Generator | None) -> onnx.ModelProto:
        model = super().build_model(dynamic, random)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        for node in model.graph.node:
            if node.domain == "ms":
                node.domain = "com.microsoft"
        return model


def make_f16_case(case: ContribCase, reference_body: str = "") -> ContribCase:
    """Returns `case` with f16 inputs, whose expected outputs are computed in f32 and then rounded.

    ONNX Runtime's own f16 kernels round intermediate values too. `case` has only f32 outputs.
    """
    body = reference_body or case.body
    casts = []
    for name in re.findall(r"float\[[^]]*\] (\w+)", case.inputs):
        body = re.sub(rf"\b{name}\b(?! =)", f"wide_{name}", body)
        casts.append(f"wide_{name} = Cast<to = 1>({name})")
    casts.append(re.sub(r"\b(y\d+)\b", r"wide_\1", body))
    casts += [f"{name} = Cast<to = 10>(wide_{name})" for name in re.findall(r"\by\d+\b", body)]
    inputs = case.inputs.replace("float[", "float16[")
    return replace(case, name=f"{case.name}_f16", inputs=inputs, reference_body="\n".join(casts))


def make_grouped_case(name: str, past_length: int, token_count: int, lengths: list[int]) -> Case:
    """`lengths` has each sequence's token count, with its past but without its padding."""
    batch, total = len(lengths), past_length + token_count
    tokens, cache = f"b={batch}, s={token_count}", f"b={batch}, 2, p={past_length}, 16"
    heads = "num_heads = 4, kv_num_heads = 2"
    state = "past_key, past_value, seqlens, total"
    return ContribCase(
        name,
        21,
        f"""float[{tokens}, 128] qkv, float[{cache}] past_key, float[{cache}] past_value,
        int32[b={batch}] seqlens, int32 total, int64[{tokens}] positions,
        float[1, 4, s={token_count}, t={total}] bias""",
        format_constants(widths=[64, 32, 32])
        + f"""
        q, k, v = Split<axis = 2>(qkv, widths)
        y0, y1, y2 = ms.GroupQueryAttention<{heads}, do_rotary = 1>(qkv, "", "", {state}, cos, sin)
        y3, k3, v3 = ms.GroupQueryAttention<{heads}, do_rotary = 1, rotary_interleaved = 1,
            local_window_size = 2, scale = 0.3, softcap = 1.5>(q, k, v, {state}, cos, sin)
        y4, k4, v4 = ms.GroupQueryAttention<{heads}, do_rotary = 1>
            (q, k, v, {state}, cos, sin, positions, bias, sinks)
        y5, k5, v5 = ms.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, causal = 0,
            smooth_softmax = 1>(v, k, v, {state})
        """,
        "cos=12x8 sin=12x8 sinks=4",
        values={
            "seqlens": np.subtract(lengths, 1),
            "total": total,
            "positions": (np.arange(batch * token_count).reshape(batch, -1) * 5 + 2) % 7,
        },
    )


DECODER_LAYER = ContribCase(
    "decoder_layer",
    21,
    """float[b=1, s=1, 128] qkv, float[b=1, 2, p=5, 16] past_key, float[b=1, 2, p=5, 16] past_value,
    int32[b=1] seqlens, int32 total, float[8, 8] cos, float[8, 8] sin""",
    """
    y0, y1, y2 = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>
        (qkv, "", "", past_key, past_value, seqlens, total, cos, sin)
    """,
    values={"seqlens": [5], "total": 6},
)

DECODER_LAYER_WITH_ROUNDED_KEYS = (
    format_constants(widths=[64, 32, 32], position=[5])
    + """
    q, k, v = Split<axis = 2>(qkv, widths)
    rotated_q = ms.RotaryEmbedding(q, position, cos, sin)
    rotated_k = ms.RotaryEmbedding(k, position, cos, sin)
    narrow_k = Cast<to = 10>(rotated_k)
    rounded_k = Cast<to = 1>(narrow_k)
    y0, y1, y2 = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>
        (rotated_q, rounded_k, v, past_key, past_value, seqlens, total)
    """
)

ROTARY = ContribCase(
    "rotary",
    21,
    """float[b=2, s=3, 16] x, float[b=2, 2, s=3, 8] split, int64[b=2, s=3] positions,
    int64[1] offset, float[7, 4] cos, float[7, 4] sin, float[7, 2] few_cos, float[7, 2] few_sin""",
    """
    y0 = ms.RotaryEmbedding(x, positions, cos, sin)
    y1 = ms.RotaryEmbedding<interleaved = 1>(split, offset, cos, sin)
    y2 = ms.RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 4>(x, offset, few_cos, few_sin)
    y3 = ms.RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 4, interleaved = 1>
        (split, positions, few_cos, few_sin)
    """,
    values={"positions": [[0, 1, 2], [6, 4, 4]], "offset": [3]},
)

NORMALIZATION = ContribCase(
    "normalization",
    21,
    """float[b=2, s=3, 8] x, float[b=2, s=3, 8] skip, float[s=3, 8] shared_skip, float[8] gamma,
    float[8] beta, float[8] bias, int32[b=2, s=3] ids, float[5, 8] words, float[4, 8] offsets""",
    """
    y0 = SimplifiedLayerNormalization<epsilon = 0.1, axis = -1>(x, gamma)
    y1, "", "", y2 = ms.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, skip, gamma, bias)
    y3 = ms.SkipSimplifiedLayerNormalization(x, skip, gamma)
    y4, "", "", y5 = ms.SkipLayerNormalization<epsilon = 0.1>(x, skip, gamma, beta, bias)
    y6 = ms.SkipLayerNormalization(x, shared_skip, gamma)
    y7, unused, y8 = ms.EmbedLayerNormalization(ids, "", words, offsets, "", gamma, beta)
    """,
    values={"ids": [[4, 0, 2], [1, 1, 3]]},
)

FUSIONS = ContribCase(
    "fusions",
    21,
    """float[n=3, 4] x, float[4] bias, float[4, 4] w, float[2, n=3, 4] a, float[4, 2, n=3] b,
    float[1, 4, h=3, 3] image, float[4, 2, 3, 3] filter""",
    """
    y0 = ms.Gelu(x)
    y1 = ms.BiasGelu(x, bias)
    y2 = ms.FastGelu(x)
    y3 = ms.FastGelu(x, bias)
    y4 = ms.QuickGelu(x)
    y5 = ms.QuickGelu<alpha = 1.0>(x)
    y6 = ms.FusedMatMul<alpha = 0.5, transB = 1>(a, w)
    y7 = ms.FusedMatMul<transBatchB = 1>(a, b)
    y8 = ms.FusedMatMul<transA = 1, transBatchA = 1, transB = 1>(b, a)
    y9 = ms.FusedGemm<activation = "Relu", transB = 1, alpha = 0.5, beta = 2.0>(x, w, bias)
    y10 = ms.FusedGemm<activation = "Selu", activation_alpha = 1.5, activation_gamma = 0.7>(x, w)
    y11 = ms.FusedGemm<activation = "Tanh", transA = 1>(x, x)
    y12 = ms.FusedConv<activation = "Clip", activation_params = [-1.0, 2.0], group = 2,
        pads = [1, 1, 1, 1]>(image, filter, bias, image)
    y13 = ms.FusedConv<activation = "HardSigmoid", activation_params = [0.1, 0.4], group = 2>
        (image, filter)
    y14 = ms.FusedConv<group = 2>(image, filter, bias)
    """,
)

ATTENTION = ContribCase(
    "attention",
    21,
    """float[b=2, s=3, 6] x, float[6, 24] w, float[24] bias, int32[b=2] ends, int32[n=4] bounds,
    int32[m=8] offsets, int32[b=2, s=3] columns, int32[b=2, s=3, s=3] matrix,
    int32[1, 1] placeholder, float[1, 2, s=3, s=3] score_bias""",
    """
    y0 = ms.Attention<num_heads = 2>(x, w, bias)
    y1 = ms.Attention<num_heads = 2, scale = 0.1>(x, w, bias, ends)
    y2 = ms.Attention<num_heads = 2>(x, w, bias, bounds)
    y3 = ms.Attention<num_heads = 2>(x, w, bias, offsets)
    y4 = ms.Attention<num_heads = 2, mask_filter_value = -2.0, unidirectional = 1>
        (x, w, bias, columns)
    y5 = ms.Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 12]>(x, w, bias, matrix)
    y6 = ms.Attention<num_heads = 2>(x, w, bias, placeholder, "", score_bias)
    """,
    values={
        "ends": [3, 2],
        "bounds": [3, 2, 1, 0],
        "offsets": [2, 3, 0, 2, 5, 0, 2, 5],
        "columns": [[1, 0, 1], [0, 1, 1]],
        "matrix": [[[1, 0, 0], [0, 1, 1], [1, 0, 1]], [[1, 1, 1], [0, 0, 1], [1, 1, 0]]],
        "placeholder": [[0]],
    },
)

MULTI_HEAD = ContribCase(
    "multi_head",
    21,
    """float[b=2, s=3, 8] q, float[b=2, s=3, 8] k, float[b=2, s=3, 8] v, float[24] bias,
    float[b=2, 2, p=2, 4] past_key, float[b=2, 2, p=2, 4] past_value, int32[b=2, t=5] columns,
    float[b=2, 1, s=3, t=5] score_bias, float[b=2, l=4, 8] memory, float[b=2, l=4, 6] narrow,
    int32[b=2] ends""",
    """
    y0 = ms.MultiHeadAttention<num_heads = 2, scale = 0.2>(q, memory, narrow, "", ends)
    y1 = ms.MultiHeadAttention<num_heads = 2>(q, past_key, past_value, bias)
    y2, y3, y4 = ms.MultiHeadAttention<num_heads = 2, unidirectional = 1>
        (q, k, v, "", columns, score_bias, past_key, past_value)
    y5 = ms.MultiHeadAttention<num_heads = 2>(q, k, v, bias)
    """,
    values={"columns": [[0, 1, 1, 1, 1], [1, 1, 0, 1, 0]], "ends": [4, 2]},
)


def make_cached_case(name: str, token_count: int) -> Case:
    """The other attention ops that have a branch for one token, with the standard one."""
    tokens, total = f"b=2, s={token_count}", token_count + 3
    return ContribCase(
        name,
        23,
        f"""float[{tokens}, 8] x, float[{tokens}, 16] q, float[2, b=2, 2, p=3, 4] past,
        float[b=2, 2, p=3, 4] past_key, float[b=2, 2, p=3, 4] past_value,
        int32[b=2, t={total}] mask, float[4, s={token_count}, t={total}] score_bias""",
        """
        y0, y1 = ms.Attention<num_heads = 2, unidirectional = 1>(x, w, bias, mask, past)
        y2, y3 = ms.Attention<num_heads = 2, unidirectional = 1>(x, w, bias)
        y4, y5, y6 = ms.MultiHeadAttention<num_heads = 2, unidirectional = 1>
            (x, x, x, "", mask, "", past_key, past_value)
        y7, y8, y9 = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>
            (q, x, x, score_bias, past_key, past_value)
        """,
        "w=8x24 bias=24",
        values={"mask": np.arange(total) >= [[2], [0]]},
    )


CASES = [
    make_cached_case("cached_one_token", 1),
    make_cached_case("cached_two_tokens", 2),
    make_grouped_case("grouped_padded_prompt", 0, 4, [4, 2]),
    make_grouped_case("grouped_one_token", 4, 1, [5, 5]),
    make_grouped_case("grouped_second_prompt", 2, 3, [5]),
    DECODER_LAYER,
    make_f16_case(DECODER_LAYER, DECODER_LAYER_WITH_ROUNDED_KEYS),
    *(
        variant
        for case in (ROTARY, NORMALIZATION, FUSIONS, ATTENTION, MULTI_HEAD)
        for variant in (case, make_f16_case(case))
    ),
    ContribCase(
        "embeddings",
        21,
        """int32[b=2, s=3] ids, int32[b=2, s=3] segments, int32[b=2, s=3] mask,
        int32[1, s=3] positions""",
        """
        y0, y1, y2 = ms.EmbedLayerNormalization<epsilon = 0.1>
            (ids, segments, words, offsets, kinds, gamma, beta, mask, positions)
        y3, y4 = ms.EmbedLayerNormalization(ids, "", words, offsets, "", gamma, beta)
        """,
        "words=5x8 offsets=4x8 kinds=2x8 gamma=8 beta=8",
        values={
            "ids": [[4, 0, 2], [1, 1, 3]],
            "segments": [[0, 1, 1], [0, 0, 1]],
            "mask": [[1, 1, 1], [1, 0, 0]],
            "positions": [[3, 1, 2]],
        },
    ),
    ContribCase(
        "forms_without_a_cpu_kernel",
        21,
        """float[b=2, s=2, 2, 3, 4] qkv, float[b=2, s=2, 2, 2, 4] kv, float[b=2, s=2, 8] x,
        float[8, 24] w, float[24] bias, int32[b=2, 1, 4, 4] square, float[2, b=2, 2, 1, 4] past""",
        """
        y0 = ms.MultiHeadAttention<num_heads = 2>(qkv, "", "", bias)
        y1 = ms.MultiHeadAttention<num_heads = 2>(x, kv)
        y2, y3 = ms.Attention<num_heads = 2>(x, w, bias, square, past)
        """,
        values={"square": np.arange(32).reshape(2, 1, 4, 4) % 3},
        reference_body=format_constants(shape=[2, 2, 8], starts=[1, 0], ends=[3, 3], axes=[2, 3])
        + format_constants(matrix_shape=[2, 2, 3])
        + """
        q0, k0, v0 = Split<axis = 3, num_outputs = 3>(qkv)
        k1, v1 = Split<axis = 3, num_outputs = 2>(kv)
        """
        + "\n".join(f"flat_{x} = Reshape({x}, shape)" for x in ("q0", "k0", "v0", "k1", "v1"))
        + """
        y0 = ms.MultiHeadAttention<num_heads = 2>(flat_q0, flat_k0, flat_v0, bias)
        y1 = ms.MultiHeadAttention<num_heads = 2>(x, flat_k1, flat_v1)
        rows = Slice(square, starts, ends, axes)
        matrix = Reshape(rows, matrix_shape)
        y2, y3 = ms.Attention<num_heads = 2>(x, w, bias, matrix, past)
        """,
    ),
    ContribCase(
        "quantized_attention",
        21,
        """uint8[b=2, s=3, 6] x, int8[6, 24] w, uint8 x_zero, int8[24] w_zeros, float[24] w_scales,
        int32[b=2] ends, float[2, b=2, 2, p=2, 4] past""",
        format_constants(x_scale=0.01, w_scale=0.004)
        + """
        y0 = ms.QAttention<num_heads = 2>(x, w, bias, x_scale, w_scales, ends, x_zero, w_zeros)
        y1, y2 = ms.QAttention<num_heads = 2, unidirectional = 1>
            (x, w, bias, x_scale, w_scale, "", "", "", past)
        """,
        "bias=24",
        values={
            "x": np.arange(36).reshape(2, 3, 6) * 89 % 256,
            # Larger weights saturate ONNX Runtime's 16-bit sums on processors without VNNI.
            "w": np.arange(144).reshape(6, 24) * 37 % 127 - 63,
            "x_zero": 120,
            "w_zeros": np.arange(24) % 5 - 2,
            "w_scales": np.linspace(0.005, 0.02, 24),
            "ends": [3, 2],
        },
    ),
]

REJECTED_CASES = [
    ContribCase(
        "contrib_settings",
        21,
        "float[1, 2, 8] x, int32[1] lengths, int32 total, float[8, 24] w, float[4, 2] table",
        """
        y0 = ms.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, k_quant_type = "PER_TENSOR">
            (x, x, x, "", "", lengths, total)
        y1 = ms.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, sliding_window_cache = 1>
            (x, x, x, "", "", lengths, total)
        y2 = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 3>
            (x, x, x, "", "", lengths, total)
        y3 = ms.Attention<num_heads = 2, past_present_share_buffer = 1>(x, w)
        y4 = ms.MultiHeadAttention<num_heads = 2>(x, x, x, "", "", "", "", "", lengths)
        y5 = ms.RotaryEmbedding<scale = 0.5>(x, lengths, table, table)
        y6 = ms.FusedGemm<activation = "ScaledTanh", transB = 1>(w, w)
        normalized, y7 = ms.SkipLayerNormalization(x, x, x)
        """,
    ),
]
"""Models that Kiln must fail to load."""
