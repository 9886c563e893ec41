"""Paddle's tensor functions, so that each op converts alike from every format."""

from functools import partial

import paddle
from paddle.nn import functional

from tests.conformance.cases import integer_input, literal_input, normal_input, uniform_input
from tests.conformance.legacy.case import append_op, append_unary
from tests.conformance.paddle_api.layers import IMAGE, MATRIX, PROBABILITIES, TIES
from tests.conformance.paddle_api.rows import ONLY_JSON, ONLY_PADDLE_2, function_row

INF, NAN = float("inf"), float("nan")
EDGES = literal_input([0, -0.0, 1, -2.5, INF, -INF, NAN, 1.00001], "float32", dynamic=True)
OTHER_EDGES = literal_input([1e-9, 0, 1.1, NAN, INF, 3, NAN, 1], "float32", dynamic=True)
INTEGERS = integer_input(-4, 6, low=-9, high=9)
VECTOR, CUBE = normal_input(-6), normal_input(-3, -4, -5)


def call_row(name, *inputs, **options):
    """The row of paddle's function `name`, or else of paddle.nn.functional's."""

    def call_function(*x):
        return (getattr(paddle, name, None) or getattr(functional, name))(*x, **options)

    return function_row(f"{name} {options}", call_function, *inputs)


def list_elementwise_functions():
    names = "acos asin asinh atan atanh cosh expm1 log10 log1p log2 logit sinh tan"
    yield from (call_row(name, PROBABILITIES) for name in names.split())
    yield call_row("acosh", uniform_input(-5, low=1, high=4))
    yield call_row("stanh", MATRIX, scale_a=0.3, scale_b=2)
    yield call_row("logit", PROBABILITIES, eps=0.2)
    yield from (call_row(name, EDGES) for name in ("isfinite", "isinf", "isnan", "trunc"))
    for name in ("fmax", "fmin", "heaviside", "isclose", "allclose", "equal_all"):
        yield call_row(name, EDGES, OTHER_EDGES)
    yield call_row("isclose", EDGES, OTHER_EDGES, rtol=0.2, atol=0.0, equal_nan=True)
    yield function_row("allclose", lambda x: paddle.allclose(x, x * 1.000001), MATRIX)
    yield function_row("equal_all", lambda x: [x.equal_all(y) for y in (x * 1, x[:2])], MATRIX)
    yield call_row("bitwise_not", INTEGERS)
    yield from (call_row(f"bitwise_{name}", INTEGERS, INTEGERS) for name in ("and", "or", "xor"))
    yield call_row("atan2", MATRIX, MATRIX)
    yield call_row("lerp", MATRIX, MATRIX, PROBABILITIES)
    yield function_row("add_n", lambda x, y: paddle.add_n([x, y, x]), MATRIX, MATRIX)
    yield function_row(
        "swiglu",
        lambda x, y: (functional.swiglu(x), functional.swiglu(x, y)),
        MATRIX,
        MATRIX,
        formats=ONLY_JSON,
    )
    yield call_row("log_loss", *[uniform_input(-4, 1, low=0, high=1)] * 2, epsilon=0.01)
    yield call_row("label_smooth", PROBABILITIES, epsilon=0.2)
    yield call_row("label_smooth", PROBABILITIES, uniform_input(1, 6, low=0, high=1))
    yield call_row("sigmoid_focal_loss", MATRIX, PROBABILITIES)


def list_reductions():
    for name in ("amax", "amin", "logsumexp", "cummax", "cummin", "logcumsumexp", "var"):
        yield from (call_row(name, CUBE, axis=axis) for axis in (1, None))
    yield from (call_row(name, x, axis=-1) for name in ("cummax", "cummin") for x in (TIES, EDGES))
    yield from (call_row("cumprod", x, dim=axis) for x, axis in ((CUBE, 1), (INTEGERS, -1)))
    yield from (call_row("dist", MATRIX, VECTOR, p=order) for order in (0, 1, 2.5, INF))
    yield call_row("norm", CUBE, p="fro", axis=[1, 2])
    yield from (call_row(name, CUBE, axis=1, descending=True) for name in ("sort", "argsort"))
    yield call_row("kthvalue", CUBE, k=2, axis=1, keepdim=True)
    yield call_row("kthvalue", VECTOR, k=6)
    yield call_row("normalize", CUBE)


def list_matrix_functions():
    equations = {
        "bmhd,bnhd->bhmn": (normal_input(-2, -3, 2, 4), normal_input(-2, -5, 2, 4)),
        "...i,ji": (normal_input(-2, -3, 6), MATRIX),
        "ij,kj,j->ki": (MATRIX, MATRIX, VECTOR),
        "ii->i": (normal_input(3, 3),),
        "ij->": (MATRIX,),
    }
    for equation, inputs in equations.items():
        yield function_row(f"einsum {equation}", partial(paddle.einsum, equation), *inputs)
    tall = normal_input(6, 3)
    yield call_row("addmm", normal_input(-4, 3), MATRIX, tall, beta=0.5, alpha=2.0)
    yield function_row(
        "multi_dot", lambda *x: paddle.linalg.multi_dot(list(x)), MATRIX, tall, normal_input(3)
    )
    yield from (call_row("dot", x, x) for x in (VECTOR, MATRIX))
    yield call_row("mv", MATRIX, normal_input(6))
    yield from (call_row("kron", *inputs) for inputs in ((CUBE, MATRIX), (VECTOR, MATRIX)))
    yield call_row("cross", normal_input(2, 3, -3), normal_input(2, 3, -3))
    yield call_row("cross", normal_input(-3, 3), normal_input(-3, 3), axis=-1)
    for offset in (0, 2, -1):
        yield call_row("diagonal", CUBE, offset=offset, axis1=2, axis2=0)
        yield call_row("trace", MATRIX, offset=offset)
        yield call_row("diag", MATRIX, offset=offset)
        yield call_row("diag", VECTOR, offset=offset, padding_value=3)
        yield call_row("diag_embed", MATRIX, offset=offset, dim1=2, dim2=0)
        yield from (call_row(name, CUBE, diagonal=offset) for name in ("tril", "triu"))
    yield call_row("inverse", normal_input(-2, 3, 5, 5, dtype="float64"))
    yield call_row("inverse", literal_input([[0, 2, 1], [0, 0, 4], [3, 1, 0]], "float32"))


def list_indexing_functions():
    rows, columns = literal_input([2, 0, 2], dynamic=True), integer_input(-4, 3, high=6)
    updates = normal_input(-3, 6)
    yield call_row("index_sample", MATRIX, columns)
    yield call_row("take_along_axis", normal_input(4, 6), integer_input(4, 3, high=6), axis=1)
    yield from (
        call_row("scatter", MATRIX, rows, updates, overwrite=each) for each in (True, False)
    )
    yield call_row("scatter_nd_add", MATRIX, literal_input([[1], [3], [1]]), normal_input(3, 6))
    yield function_row(
        "index_add", lambda x, i, y: paddle.index_add(x, i, 0, y), MATRIX, rows, updates
    )
    yield function_row(
        "index_put", lambda x, i, y: paddle.index_put(x, (i,), y, True), MATRIX, rows, updates
    )
    for reduction in ("assign", "add", "mul"):
        inputs = normal_input(4, 6), integer_input(4, 3, high=6), normal_input(4, 3)
        yield call_row("put_along_axis", *inputs, axis=1, reduce=reduction)
    for x in (normal_input(4, 6), integer_input(4, 6, low=-9, high=9)):
        for includes_self in (True, False):
            inputs = x, integer_input(4, 6, high=6), x
            yield call_row(
                "put_along_axis", *inputs, axis=1, reduce="mean", include_self=includes_self
            )
    yield function_row("masked_select", lambda x: paddle.masked_select(x, x > 0), MATRIX)
    yield call_row("nonzero", INTEGERS)
    results = {"return_index": True, "return_inverse": True, "return_counts": True}
    yield call_row("unique", INTEGERS, **results)
    yield from (
        call_row("unique", integer_input(-7, 3, high=2), axis=axis, **results) for axis in (0, -1)
    )
    yield function_row(
        "multiplex",
        lambda x, y, i: paddle.multiplex([x, y], i),
        MATRIX,
        MATRIX,
        integer_input(-4, 1, high=2, dtype="int32"),
    )
    yield call_row(
        "gather_tree", integer_input(-5, -2, 3, high=9), integer_input(-5, -2, 3, high=3)
    )
    bounds = literal_input([-4, -1, -1, 0, 3, 3, 7], dynamic=True)
    yield from (call_row("searchsorted", bounds, INTEGERS, right=each) for each in (False, True))
    yield function_row(
        "searchsorted", lambda x, y: paddle.searchsorted(x.sort(), y, True), MATRIX, MATRIX
    )
    yield call_row("bincount", rows, minlength=5)
    yield call_row("bincount", integer_input(-6, high=4), VECTOR)
    yield call_row("repeat_interleave", MATRIX, repeats=2, axis=1)
    yield call_row("repeat_interleave", MATRIX, literal_input([2, 0, 3, 1]), axis=0)


def create_constants(x):
    return (
        x[:3, :4] + paddle.eye(3, 4),
        paddle.linspace(-1, 2, 7),
        paddle.linspace(-3, 9, 6, "int32"),
        paddle.linspace(2, 5, 1),
        paddle.tril_indices(4, 3, -1),
        paddle.triu_indices(3, 5, 1),
        paddle.shape(paddle.empty([2, 3])),
    )


def list_shape_functions():
    yield function_row("constants", create_constants, MATRIX)
    yield from (call_row(name, MATRIX) for name in ("numel", "is_empty"))
    yield call_row("sequence_mask", literal_input([2, 0, 3], dynamic=True))
    yield call_row("sequence_mask", literal_input([2, 0, 3]), maxlen=5, dtype="float32")
    yield call_row("meshgrid", VECTOR, normal_input(-3))
    yield function_row(
        "broadcast_tensors",
        lambda *x: paddle.broadcast_tensors(list(x)),
        normal_input(4, 1),
        normal_input(6),
    )
    yield call_row("unbind", normal_input(-2, 3, 2, 4), axis=2)
    yield call_row("crop", CUBE, shape=[2, -1, 3], offsets=[1, 2, 0])
    yield call_row("temporal_shift", normal_input(-6, 7, 2, -3), seg_num=3, shift_ratio=0.3)
    yield call_row("temporal_shift", normal_input(-4, 2, 3, 8), seg_num=2, data_format="NHWC")
    for align_corners in (False, True):
        yield call_row(
            "affine_grid",
            normal_input(-2, 2, 3),
            out_shape=[2, 1, 4, 5],
            align_corners=align_corners,
        )
    yield call_row("affine_grid", normal_input(2, 3, 4), literal_input([2, 1, 3, 4, 2], "int32"))
    for batch in (-1, -2):
        yield function_row(
            "squeeze of dynamic sizes",
            lambda x: x.squeeze().sum(0).reshape([-1]),
            normal_input(batch, 5, 1, 4),
        )
    for axis in (None, [0], [2], [-1, 1], [2, 3]):
        yield call_row("squeeze", normal_input(2, 3, 1, 4), axis=axis)


def list_paddle_1_ops():
    row = partial(function_row, formats=ONLY_PADDLE_2)

    def unary_row(name, unused=(), **attributes):
        return row(
            f"{name} {attributes}", partial(append_unary, name, unused=unused, **attributes), IMAGE
        )

    yield from (unary_row("flatten2", ["XShape"], axis=axis) for axis in range(5))
    yield unary_row("lrn", ["MidOut"], n=3, k=1.5, alpha=0.3, beta=0.6)
    yield unary_row("norm", ["Norm"], axis=1, epsilon=0.1)
    yield unary_row("reverse", axis=[1, 3])
    yield from (unary_row(name) for name in ("squared_l2_norm", "mean", "share_data"))
    for mode, new_mode in (("constant",) * 2, ("reflect",) * 2, ("edge", "replicate")):
        pad = partial(append_unary, "pad2d", paddings=[1, 2, 0, 3], mode=mode, pad_value=1.5)
        reference = partial(functional.pad, pad=[0, 3, 1, 2], mode=new_mode, value=1.5)
        yield row(f"pad2d {mode}", pad, IMAGE, reference=reference)
    yield row(
        "affine_channel",
        lambda x, a, b: append_op(
            "affine_channel", {"X": x, "Scale": a, "Bias": b}, data_layout="NCHW"
        ),
        IMAGE,
        *[normal_input(4)] * 2,
    )
    yield row(
        "lookup_table",
        lambda table, ids: append_op("lookup_table", {"Ids": ids, "W": table}, padding_idx=1),
        MATRIX,
        integer_input(-5, 1, high=3),
    )


GROUPS = {
    "elementwise functions": list(list_elementwise_functions()),
    "reductions": list(list_reductions()),
    "matrix functions": list(list_matrix_functions()),
    "indexing functions": list(list_indexing_functions()),
    "shape functions": list(list_shape_functions()),
    "ops of Paddle 1": list(list_paddle_1_ops()),
}
