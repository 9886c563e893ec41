"""Cases with ranks that depend on the run, and with sequences whose elements differ in shape."""

from tests.conformance.formats.onnx_cases import Case, format_constants

CONSTANTS = format_constants(
    zero=0, one=1, two=2, minus_one=-1, first=[0], second=[1], last=[-1], pairs=[-1, 2]
)


def format_squeeze(result, operand, axis):
    """Returns what PyTorch exports for `operand.squeeze(axis)`, where `axis` names a constant."""
    return f"""
        {result}_shape = Shape({operand})
        {result}_size = Gather({result}_shape, {axis})
        {result}_is_unit = Equal({result}_size, second)
        {result} = If({result}_is_unit) <
            then_branch = a () => ({result}_a) {{ {result}_a = Squeeze({operand}, {axis}) }},
            else_branch = b () => ({result}_b) {{ {result}_b = Identity({operand}) }}>
        """


def make_rank_case(rows, columns):
    return Case(
        f"ranks_of_{rows}_by_{columns}",
        18,
        f"float[n={rows}, m={columns}, 4] x",
        CONSTANTS
        + format_squeeze("s", "x", "second")
        + """
        y0 = Relu(s)
        independent = Neg(x)
        projected = MatMul(s, w)
        y1 = Reshape(projected, pairs)
        y2 = Shape(s)
        y3 = Abs(independent)
        y4 = Squeeze(x)
        all = Squeeze(independent)
        y5 = Softmax(all)
        y6 = ReduceSum<keepdims = 0>(all)
        """
        + format_squeeze("y7", "projected", "first"),
        "w=4x2",
        is_fixture=rows == 1,
        uses_reference_evaluator=True,  # ONNX Runtime rejects a Squeeze of a static size above 1.
    )


def make_nested_rank_case(rows):
    """The squeeze is inside a branch, and inside a loop."""
    return Case(
        f"nested_ranks_of_{rows}",
        18,
        f"float[n={rows}, 3] x, bool condition, int64 count",
        CONSTANTS
        + f"""
        chosen = If(condition) <
            then_branch = c () => (inner) {{ {format_squeeze("inner", "x", "first")} }},
            else_branch = d () => (negated) {{ negated = Neg(x) }}>
        y0 = Exp(chosen)
        y1 = Loop(count, condition, x) <
            body = step (int64 i, bool go, float[n, 3] state) => (again, next) {{
                again = Identity(go)
                {format_squeeze("row", "state", "first")}
                doubled = Add(row, row)
                next = Add(doubled, x)
            }}>
        y2 = If(condition) <
            then_branch = e () => (seven) {{ seven = Constant<value = float {{7}}>() }},
            else_branch = f () => (copy) {{ copy = Relu(x) }}>
        """,
        values={"condition": True, "count": 3},
        is_fixture=rows == 1,
        uses_reference_evaluator=True,  # ONNX Runtime rejects a Squeeze of a static size above 1.
    )


CASES = [
    *(make_rank_case(rows, columns) for rows, columns in ((1, 3), (3, 1), (2, 3))),
    Case(
        "ranks_of_units",
        18,
        "float[n=1, m=1] x",
        "y0 = Squeeze(x) y1 = Sigmoid(y0)",
        is_fixture=False,
    ),
    *(make_nested_rank_case(rows) for rows in (1, 2)),
    Case(
        "one_valid_rank",
        18,
        "float[n=2, c=1, 4] x",
        CONSTANTS + format_squeeze("s", "x", "second") + "y = Gemm(s, w)",
        "w=4x2",
    ),
    Case(
        "ragged_sequences",
        18,
        "float[n=7, 3] x, int64 count, int64 position, int64[k=4] sizes, bool condition",
        CONSTANTS
        + """
        empty = SequenceEmpty()
        prefixes = Loop(count, condition, empty) <
            body = step (int64 i, bool go, seq(float[]) list) => (again, longer) {
                again = Identity(go)
                end = Unsqueeze(i, first)
                prefix = Slice(x, first, end, first)
                longer = SequenceInsert(list, prefix)
            }>
        y0 = ConcatFromSequence<axis = 0>(prefixes)
        y1 = SequenceAt(prefixes, position)
        y2 = SequenceLength(prefixes)
        inserted = SequenceInsert(prefixes, x, position)
        erased = SequenceErase(inserted, minus_one)
        y3 = ConcatFromSequence<axis = 0>(erased)

        parts = SplitToSequence(x, sizes)
        y4 = SequenceAt(parts, position)
        chunks = SplitToSequence(x, two)
        y5 = SequenceAt(chunks, minus_one)
        either = If(condition) <
            then_branch = a () => (same) { same = Identity(parts) },
            else_branch = b () => (single) { single = SequenceConstruct(x) }>
        mapped = SequenceMap(either, w) <
            body = each (float[r, 3] part, float[3, 2] weights) => (float[r, 2] product) {
                product = MatMul(part, weights)
            }>
        y6 = ConcatFromSequence<axis = 0>(mapped)

        transposed = Transpose(x)
        pair = SequenceConstruct(x, transposed)
        triple = SequenceInsert(pair, w, zero)
        y7 = SequenceAt(triple, position)
        flat = Reshape(x, last)
        mixed = SequenceInsert(pair, flat)
        shorter = SequenceErase(mixed, zero)
        y8 = SequenceAt(shorter, one)
        """,
        "w=3x2",
        values={"count": 4, "position": 2, "sizes": [2, 0, 4, 1], "condition": True},
    ),
    Case(
        "batched_scan",
        8,
        "int64[n=2] lengths, float[n=2, 3] initial, float[n=2, t=4, 3] x",
        """
        y0, y1 = Scan(lengths, initial, x) <num_scan_inputs = 1, directions = [1],
            body = step (float[3] total, float[3] row) => (float[3] next, float[3] copy) {
                next = Add(total, row)
                copy = Neg(next)
            }>
        """,
        values={"lengths": [4, 2]},
    ),
]
