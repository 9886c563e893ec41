"""Tiny language models with random weights, and the token ids that ONNX Runtime generates."""

from pathlib import Path

import numpy as np
import onnx

from tests.conformance.formats.onnx_cases import format_constants
from tests.conformance.formats.onnx_contrib_cases import ContribCase

PROMPT = [3, 14, 15, 9]
GENERATED_COUNT = 12
SEED = 2
"""Most other seeds give tokens that soon repeat, and so test little."""
MIN_MARGIN = 1e-2
"""Between the two largest logits, so that rounding cannot change a token."""

TOKEN_INPUTS = "int64[b=1, s=1] input_ids, int64[b=1, t=1] attention_mask"

GENAI = ContribCase(
    "genai",
    21,
    f"{TOKEN_INPUTS}, float[b=1, 1, p=0, width=16] key, float[b=1, 1, p=0, width=16] value",
    format_constants(one=1, last=[1])
    + """
    lengths = ReduceSum<keepdims = 0>(attention_mask, last)
    last_indices = Sub(lengths, one)
    seqlens = Cast<to = 6>(last_indices)
    mask_shape = Shape(attention_mask)
    mask_length = Gather(mask_shape, one)
    total = Cast<to = 6>(mask_length)
    x = Gather(words, input_ids)
    qkv = MatMul(x, projection)
    attended, y_key, y_value = ms.GroupQueryAttention<num_heads = 2, kv_num_heads = 1,
        do_rotary = 1>(qkv, "", "", key, value, seqlens, total, cos, sin)
    update = MatMul(attended, merge)
    hidden = ms.SkipSimplifiedLayerNormalization(update, x, gamma)
    y_logits = MatMul(hidden, head)
    """,
    "words=32x8 projection=8x64 cos=16x8 sin=16x8 merge=32x8 gamma=8 head=8x32",
)

OPTIMUM = ContribCase(
    "optimum",
    21,
    f"""{TOKEN_INPUTS}, int64[b=1, s=1] position_ids, float[b=1, 2, p=0, 4] key,
    float[b=1, 2, p=0, 4] value""",
    format_constants(one=1, heads=[0, 0, 6, 4], merged=[0, 0, 8], penalty=-1e9)
    + format_constants(mask_axes=[1, 2], position_axes=[1, 3])
    + """
    word = Gather(words, input_ids)
    offset = Gather(offsets, position_ids)
    x = Add(word, offset)
    qkv = MatMul(x, projection)
    by_token = Reshape(qkv, heads)
    by_head = Transpose<perm = [0, 2, 1, 3]>(by_token)
    q, k, v = Split<axis = 1, num_outputs = 3>(by_head)
    y_key = Concat<axis = 2>(key, k)
    y_value = Concat<axis = 2>(value, v)
    counts = CumSum(attention_mask, one)
    key_counts = Unsqueeze(counts, mask_axes)
    key_positions = Sub(key_counts, one)
    query_positions = Unsqueeze(position_ids, position_axes)
    is_visible = LessOrEqual(key_positions, query_positions)
    transposed = Transpose<perm = [0, 1, 3, 2]>(y_key)
    scores = MatMul(q, transposed)
    masked = Where(is_visible, scores, penalty)
    probabilities = Softmax(masked)
    attended = MatMul(probabilities, y_value)
    reordered = Transpose<perm = [0, 2, 1, 3]>(attended)
    update = Reshape(reordered, merged)
    hidden = Add(update, x)
    y_logits = MatMul(hidden, head)
    """,
    "words=32x8 offsets=16x8 projection=8x24 head=8x32",
)

DECODERS = [GENAI, OPTIMUM]

PORT_NAMES = {
    "key": "past_key_values.0.key",
    "value": "past_key_values.0.value",
    "y_key": "present.0.key",
    "y_value": "present.0.value",
    "y_logits": "logits",
}
"""The exporters' names, which are not identifiers in ONNX's text form."""


def rename_ports(graph: onnx.GraphProto) -> None:
    for port in (*graph.input, *graph.output):
        port.name = PORT_NAMES.get(port.name, port.name)
    for node in graph.node:
        node.input[:] = [PORT_NAMES.get(name, name) for name in node.input]
        node.output[:] = [PORT_NAMES.get(name, name) for name in node.output]


def generate_tokens(case: ContribCase, path: Path) -> list[int]:
    """Runs the whole sequence for each token, so that the result does not depend on a cache."""
    session, tokens = case.create_oracle(path), list(PROMPT)
    dims = case.build_model(False, np.random.default_rng()).graph.input[-1].type.tensor_type.shape
    empty_cache = np.zeros([axis.dim_value for axis in dims.dim], np.float32)
    for _ in range(GENERATED_COUNT):
        rows = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(len(tokens))[None],
        }
        inputs = {port.name: rows.get(port.name, empty_cache) for port in session.get_inputs()}
        logits = session.run(["logits"], inputs)[0][0, -1]
        assert np.ptp(np.sort(logits)[-2:]) > MIN_MARGIN, f"{case.name} has a tie after {tokens}"
        tokens.append(int(logits.argmax()))
    return tokens[len(PROMPT) :]


def save_decoder(case: ContribCase, directory: Path) -> None:
    """Writes model.onnx, and the ids that follow PROMPT as the lines of expected.txt."""
    directory.mkdir(parents=True, exist_ok=True)
    model = case.build_model(True, np.random.default_rng(SEED))
    rename_ports(model.graph)
    onnx.save(model, directory / "model.onnx")
    tokens = generate_tokens(case, directory / "model.onnx")
    (directory / "expected.txt").write_text("".join(f"{token}\n" for token in tokens))
