"""Elementwise ops, activations, reductions and matrix products."""

import itertools

import paddle
from paddle.nn import functional

from tests.conformance.cases import integer_input, literal_input, normal_input, uniform_input
from tests.conformance.paddle_ops.case import case

INF, NAN = float("inf"), float("nan")


def get_functions(module, names):
    return [getattr(module, name) for name in names.split()]


@case(uniform_input(-2, 5, low=0.05, high=0.95), is_fixture=True)
def real_functions(x):
    names = "sqrt rsqrt exp erf log log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh"
    for function in get_functions(paddle, f"{names} atanh expm1 log1p reciprocal square logit"):
        yield function(x)
    yield paddle.acosh(1 / x)


@case(
    normal_input(-3, 5),
    integer_input(4, low=1, high=9, dtype="int32"),
    literal_input([-1, INF, NAN], "float32"),
)
def function_edges(x, integers, non_finite):
    for function in (paddle.expm1, paddle.log1p):
        yield from (function(x * 1e-9), function(non_finite), function(x.astype("float64").abs()))
    yield from (paddle.exp(integers), paddle.log(integers), paddle.logit(x, 0.1))
    for decimals in (0, 1, -1):
        yield paddle.round((x * 40).floor() / 4, decimals)
    for function in get_functions(paddle, "isnan isinf isfinite"):
        yield from (function(non_finite), function(integers))
    for function in (paddle.fmax, paddle.fmin):
        yield from (function(non_finite, x[0, :3]), function(x[0, :3], non_finite))


@case(normal_input(-2, 1, 4), normal_input(3, 4), is_fixture=True)
def real_arithmetic(x, y):
    names = "subtract divide maximum minimum fmax floor_divide remainder less_equal greater_than"
    for function in get_functions(paddle, names):
        yield function(x, y)
    yield paddle.abs(x) ** y + x**2 + x**3
    yield paddle.sign(x) + paddle.floor(x) * paddle.ceil(x) + paddle.trunc(x) + paddle.round(x)
    yield paddle.where(x < y, x.clip(-0.5, 0.25), paddle.lerp(x, y, 0.25))
    yield paddle.masked_fill(y, y >= 0, 7)


@case(
    integer_input(-3, 4, low=-9, high=9),
    integer_input(4, low=1, high=5),
    literal_input(3.0, "float32"),
)
def integer_arithmetic(a, b, factor):
    names = "add subtract multiply divide floor_divide remainder maximum minimum pow equal"
    for function in get_functions(
        paddle, f"{names} not_equal greater_equal bitwise_and bitwise_or"
    ):
        yield function(a, b)
    yield from (a // -b, a % -b, a ^ b, ~a, a**3, a.clip(-2, 5), a.clip(min=0), a.abs(), -a)
    for function in get_functions(paddle, "logical_and logical_or logical_xor"):
        yield function(a > 0, paddle.logical_not(b > 2))
    for is_bias_last, x in itertools.product((False, True), (a, a.astype("float32"))):
        yield from (
            paddle.scale(x, 2.5, 1.5, is_bias_last),
            paddle.scale(x, factor, 2, is_bias_last),
        )
    yield paddle.scale(b.astype("uint8"), -2, -1)
    floats = a.astype("float32")
    yield from (floats.clip(-factor, factor), paddle.atan2(floats, floats - 1), floats.abs() ** 0.5)
    for dtype in ("bool", "int8", "int16", "int32", "float16", "float64"):
        yield a.astype(dtype)
    yield a.abs().astype("uint8")


@case(uniform_input(-2, 4, 3, low=-4, high=4), is_fixture=True)
def activations(x):
    names = "silu swish gelu leaky_relu elu celu selu softplus mish log_sigmoid softsign sigmoid"
    for function in get_functions(functional, f"{names} tanhshrink softshrink hardshrink hardtanh"):
        yield function(x)
    yield from (
        functional.thresholded_relu(x),
        paddle.stanh(x),
        functional.maxout(x[..., None], 2, 1),
    )


@case(uniform_input(2, 4, -3, 6, low=-6, high=6), normal_input(4), normal_input(6))
def activation_attributes(x, channel_slopes, nhwc_slopes):
    yield from (functional.gelu(x, True), functional.leaky_relu(x, 1.5), functional.elu(x, -0.3))
    yield from (functional.celu(x, 2.0), functional.selu(x, 1.5, 0.5), paddle.stanh(x, 0.3, 2.0))
    yield from (functional.softplus(x, 2, 1), functional.softplus(x * 50), functional.mish(x * 50))
    yield from (functional.log_sigmoid(x * 50), functional.hardsigmoid(x, 0.3, 0.4))
    yield from (functional.softshrink(x, 2.0), functional.hardshrink(x, 2.0))
    yield from (functional.hardtanh(x, -2.0, 3.0), functional.thresholded_relu(x, 2.0, -1.0))
    yield from (functional.prelu(x, channel_slopes), functional.prelu(x, channel_slopes[:1]))
    yield from (
        functional.prelu(x, nhwc_slopes, "NHWC"),
        functional.maxout(x, 3, -1),
        functional.glu(x),
    )
    yield paddle._C_ops.prelu(x, x[:1], "NCHW", "element")
    for axis in (0, 2, -1):
        yield from (functional.softmax(x, axis), functional.log_softmax(x * 50, axis))
    yield from (functional.softmax(x.sum()), functional.log_softmax(x.sum()))


@case(normal_input(-2, 3, -5), integer_input(-2, 3, -5, high=4, dtype="int32"))
def reductions(x, integers):
    for axis, keep_dim in ((1, False), ([0, -1], True), (None, False), (None, True)):
        for function in get_functions(paddle, "sum mean max amin prod logsumexp var"):
            yield function(x, axis=axis, keepdim=keep_dim)
        yield from (integers.sum(axis, keepdim=keep_dim), (x > 0).sum(axis, keepdim=keep_dim))
        yield from ((x > 1).any(axis, keep_dim), (x > -1).all(axis, keep_dim))
    for order in (0, 1, 2, 3, INF, -INF):
        yield paddle.linalg.norm(x, order, 1, keepdim=order == 2)
    yield from (paddle.linalg.norm(x), paddle.linalg.norm(x, "fro", [0, 2]))
    yield from (functional.normalize(x), x.sum(1, dtype="float64"), x.sum().max(), x.amax(0))


@case(normal_input(-2, 3, -5), integer_input(4, 6, high=3), literal_input(2, "int32"))
def ordering(x, ties, k):
    for axis, keep_dim in itertools.product((None, 1, -1), (False, True)):
        yield from (x.argmax(axis, keep_dim), ties.argmin(axis, keep_dim, "int32"))
    for axis in (None, 0, -1):
        yield from (x.cumsum(axis), ties.cumsum(axis, "float32"))
    for axis, largest in ((1, True), (-1, False)):
        yield from (*x.topk(2, axis, largest), *x.topk(k, axis, largest))
        yield from (x.sort(axis, largest), ties.argsort(axis, largest, stable=True))


@case(normal_input(-2, 3, 4), normal_input(4, 3), is_fixture=True)
def reductions_and_products(x, w):
    yield from (x.sum(1), x.prod(0), x.max(-1) - x.min(-1), x.logsumexp(1), x.norm(3, 1))
    yield from (x.argmin(1), x.cumsum(1), *x.topk(2), x.argsort(), functional.log_softmax(x))
    yield from (paddle.addmm(w[:3], x[0], w, 2.0, 0.5), paddle.dot(w[0], w[1]), w[:, 0] @ w)


@case(normal_input(-2, 3, 4), normal_input(4, 5), normal_input(4))
def products(x, w, v):
    yield from (x @ w, x @ v, v @ w, v @ v, paddle.mv(x[0], v), paddle.dot(w, w))
    yield from (paddle.matmul(x, x, True, False), paddle.matmul(x, w.T, False, True))
    yield from (paddle.matmul(v, w, True), paddle.matmul(x, v, False, True))
    yield from (paddle.bmm(x, x.transpose([0, 2, 1])), functional.linear(x, w, w[0]))


@case(
    literal_input([1, -1, 2, 0.5, -0.5, 0, 7], "float32", dynamic=True),
    literal_input([[0.1], [-0.1], [0.5], [0], [INF], [-INF]], "float32"),
    is_fixture=True,
)
def real_boundaries(x, divisors):
    yield from (paddle.floor_divide(x, divisors), functional.hardshrink(x))
    yield paddle.addmm(divisors, divisors.clip(-1, 1), x[None], beta=0.0, alpha=2.0)


@case(
    integer_input(-3, 4, low=-9, high=9),
    literal_input([3] * 49, "int32", dynamic=True),
    is_fixture=True,
)
def integers_and_masks(x, threes):
    yield from ((x > 0) + (x[0] < 0), (x > 0) * (x[0] < 5), paddle.atan2(x, x + 1))
    yield from (x.mean(0), (-x).mean(1, keepdim=True), threes.mean(), (x > 5).mean(1))


@case(literal_input([0, -0.0, 1], "float32", dynamic=True), is_fixture=True)
def signed_zeros(x):
    yield from (paddle.atan2(-x, x - 2), paddle.atan2(x * 2, x - 2), paddle.atan2(x, x - 2))
