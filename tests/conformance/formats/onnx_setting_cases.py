"""Cases for ops and settings of which ONNX's node tests have only a few static examples."""

import numpy as np

from tests.conformance.formats.onnx_cases import Case, format_constants

GGUF_BLOCK_BYTES = {
    "q1_0": 36, "q2_0": 72, "q4_0": 144, "q4_1": 160, "q5_0": 176, "q5_1": 192, "q8_0": 272,
    "q8_1": 288, "q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292,
    "tq1_0": 54, "tq2_0": 66, "iq4_nl": 144, "iq4_xs": 136, "mxfp4": 136, "nvfp4": 144,
}  # fmt: skip
"""By format, the bytes of 256 elements."""


def make_gguf_case(name, formats, is_fixture):
    """The bytes are random, except those that could make a scale infinite."""
    random, sizes = np.random.default_rng(1), {f: 2 * GGUF_BLOCK_BYTES[f] for f in formats}
    values = {f: random.integers(0, 256, size) for f, size in sizes.items()}
    for data in values.values():
        data[data & 0x78 == 0x78] &= 0xBF
    return Case(
        name,
        29,
        ", ".join(f"uint8[{size}] {f}" for f, size in sizes.items()),
        " ".join(
            f'y_{f} = DequantizePacked<format = "gguf:{f}", shape = [2, 256]>({f})' for f in formats
        ),
        values=values,
        is_fixture=is_fixture,
        uses_reference_evaluator=True,
    )


CASES = [
    make_gguf_case("gguf_formats", GGUF_BLOCK_BYTES, is_fixture=False),
    make_gguf_case("gguf_blocks", ["q4_k"], is_fixture=True),
    Case(
        "cubic_grids",
        20,
        "float[n=2, 3, h=4, w=5] x, float[n=2, 3, p=6, 2] grid",
        " ".join(
            f'y_{padding}_{align} = GridSample<mode = "cubic", padding_mode = "{padding}",'
            f" align_corners = {align}>(x, grid)"
            for padding in ("zeros", "border", "reflection")
            for align in (0, 1)
        ),
        is_fixture=False,
    ),
    Case(
        "unusual_grids",
        20,
        "float[1, 2, w=4] line, float[1, p=5, 1] points, "
        "int32[1, 1, 2, 2] x, double[1, 2, 2, 2] grid",
        """
        y0 = GridSample(line, points)
        y1 = GridSample<mode = "cubic", padding_mode = "reflection">(line, points)
        y2 = GridSample<mode = "nearest", padding_mode = "border">(x, grid)
        """,
        values={"x": [[[[1, 2], [3, 4]]]]},
        uses_reference_evaluator=True,
    ),
    Case(
        "unique_slices",
        18,
        "float[n=5, m=3] x",
        """
        y0, y1, y2, y3 = Unique<axis = 0>(x)
        y4, y5, y6, y7 = Unique<axis = -1, sorted = 0>(x)
        """,
        values={"x": [[2, 1, 2], [1, 3, 1], [2, 1, 2], [1, -3, 1], [2, 0, 2]]},
    ),
    Case(
        "means_and_packing",
        29,
        "int64[n=3] x, int64[k=3] indices, uint8[r=2, c=11] codes, int64 count",
        """
        y0 = ScatterElements<reduction = "mean">(x, indices, x)
        y1 = Pack<radix = 5, group_size = 3>(codes)
        y2 = Unpack<radix = 5, group_size = 3>(y1, count)
        y3 = Pack<bits = 3, axis = 0>(codes)
        """,
        values={
            "x": [2**63 - 1, 2**63 - 4, -7],
            "indices": [0, 0, 1],
            "codes": np.arange(22).reshape(2, 11) * 3 % 5,
            "count": 11,
        },
        uses_reference_evaluator=True,
    ),
    Case(
        "inverse_windows",
        18,
        "float[n=2, 12, l=20] columns, float[n=2, 2, h=5, w=5] x",
        format_constants(image=[7, 5], window=[2, 3])
        + """
        y0 = Col2Im<strides = [2, 1], pads = [1, 2, 1, 2], dilations = [1, 2]>
            (columns, image, window)
        pooled, indices = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        shape = Shape(x)
        y1 = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(pooled, indices, shape)
        y2 = Det(x)
        """,
    ),
    Case(
        "ngrams",
        18,
        "int64[n=2, t=7] tokens",
        """
        y = TfIdfVectorizer<mode = "TFIDF", min_gram_length = 1, max_gram_length = 3,
            max_skip_count = 2, ngram_counts = [0, 2, 6], ngram_indexes = [4, 0, 1, 3, 2],
            pool_int64s = [1, 3, 1, 2, 3, 1, 1, 2, 3], weights = [0.5, 2.0, 3.0, 4.0, 5.0]>(tokens)
        """,
        values={"tokens": [[1, 1, 2, 2, 3, 3, 1], [3, 1, 2, 3, 0, 1, 2]]},
    ),
    Case(
        "recurrent_activations",
        18,
        "float[t=3, n=2, 3] x",
        """
        y0 = LSTM<hidden_size = 2, direction = "bidirectional",
            activations = ["HardSigmoid", "Elu", "Softsign", "Sigmoid", "ScaledTanh", "LeakyRelu"],
            activation_alpha = [0.3, 0.7, 1.5, 0.1], activation_beta = [0.4, 0.6]>(x, w, r)
        y1 = RNN<hidden_size = 2, direction = "bidirectional", activations = ["Affine", "Softplus"],
            activation_alpha = [0.5], activation_beta = [0.25]>(x, u, v)
        """,
        "w=2x8x3 r=2x8x2 u=2x2x3 v=2x2x2",
    ),
    Case(
        "batch_statistics",
        15,
        "float[n=4, 3, w=5] x",
        "v = Abs(s) y0, y1, y2 = BatchNormalization<training_mode = 1, momentum = 0.8>"
        "(x, s, b, m, v)",
        "s=3 b=3 m=3",
        uses_reference_evaluator=True,
    ),
    Case(
        "statistics_by_pixel",
        7,
        "float[n=2, 3, 2] x",
        "v = Abs(s) y = BatchNormalization<spatial = 0>(x, s, b, m, v)",
        "s=3x2 b=3x2 m=3x2",
        is_fixture=False,
    ),
]
