"""Every row of the table of older ops, on the inputs where versions of Paddle could differ."""

import itertools
from functools import partial

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional

from tests.conformance import paddle_detection, paddle_signals
from tests.conformance.cases import (
    check_case,
    integer_input,
    literal_input,
    normal_input,
    uniform_input,
)
from tests.conformance.legacy import quantization
from tests.conformance.legacy.case import Case, append_op, append_unary, create_weights
from tests.conformance.legacy.models import build_legacy_cond

CASES = []
INF = float("inf")
PADDING_MODES = ("zeros", "border", "reflection")


def case(*inputs, is_fixture=False):
    def register(function):
        CASES.append(Case(function, inputs, is_fixture))
        return function

    return register


def list_checks(cases):
    for each in cases:
        name = f"legacy ops saved by Paddle {paddle.__version__}: {each.name}"
        yield name, partial(check_case, each)


# ---- Ops whose semantics changed in Paddle 3

TIES = [0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997, 8388607.5]
HALF_EDGES = [1.0009, -1.007, 1.99999, 0.75, 65510, 1e-7, -3.4e38]
TIE_GRID = [[[[x, y] for x in (-1.25, -1, -0.5, 0, 0.5, 1, 1.25)] for y in (-0.5, 0, 1)]]


@case(
    literal_input(TIES, "float32", dynamic=True),
    normal_input(1, 1, -2, -4),
    literal_input(TIE_GRID, "float32"),
    is_fixture=True,
)
def rounding_ties(x, image, grid):
    yield append_unary("round", x) - append_unary("floor", x)
    sample_nearest = partial(append_op, "grid_sampler", result_slot="Output", mode="nearest")
    yield sample_nearest({"X": image, "Grid": grid}, align_corners=False)
    volume_grid = paddle.concat([grid, grid[..., :1] * 0], -1).unsqueeze(1)
    yield sample_nearest({"X": image.unsqueeze(2), "Grid": volume_grid}, align_corners=True)


@case(normal_input(-5), literal_input([-1, -9], "int32"), is_fixture=True)
def backward_slices(x, ends):
    yield from (x[::-1], x[3::-2], x[-9::-1], x[:-9:-1], x[: ends[0] : -1], x[: ends[1] : -2])
    yield x[3 : -1 : ends[0]]
    yield paddle.static.setitem(x * 2, slice(None, None, -1), x)
    yield paddle.static.setitem(x * 2, slice(2, -9, -2), 7.5)


@case(normal_input(1, 1, -10, -2), literal_input([0.7, 1.5], "float32"), is_fixture=True)
def fractional_scales(x, scales):
    yield functional.interpolate(x, scale_factor=(0.7, 1.5))
    yield functional.interpolate(x, scale_factor=scales, mode="bilinear")


# Paddle 3 can save these too, as a check that its own files keep its semantics.
CHANGED_IN_PADDLE_3 = tuple(CASES)

CASES += [Case(function, inputs, False) for function, inputs, _ in paddle_detection.CASES]
CASES += [Case(*entry) for entry in paddle_detection.LEGACY_CASES]
CASES += quantization.CASES


@case(normal_input(-2, 0, 3), normal_input(-4), is_fixture=True)
def empty_reshapes(empty, x):
    yield from (paddle.shape(empty.reshape([0, 0, 5])), x.reshape([0, 1]))


@case(
    literal_input(HALF_EDGES, "float32", dynamic=True),
    literal_input([300.7, -1.5, 70000, -129], "float32"),
    is_fixture=True,
)
def narrowing_casts(x, large):
    for dtype in ("float16", "bfloat16"):
        yield x.astype(dtype).astype("float32") / x
    yield from (
        large.astype("uint8").astype("int32"),
        paddle.full([2], 300, "uint8").astype("int32"),
    )
    integers = large[:2].astype("int64")
    yield paddle.assign(np.int64([2**60 + 1, -(2**62) - 1])) + integers
    yield paddle.static.setitem(integers + integers, 0, 2**60 + 1)


# ---- Arithmetic


@case(
    uniform_input(-3, 7, low=-6, high=6),
    literal_input([0, -0.0, 1, -1, 3, -3, 6, 30, -30], "float32"),
)
def unary_functions(x, edges):
    names = "abs ceil cos erf floor round sign sin square tanh assign"
    activations = (
        "elu gelu relu relu6 sigmoid silu softplus swish hardswish hardsigmoid mish leaky_relu"
    )
    for values in (x, edges, x.astype("float64")):
        yield from (getattr(paddle, name)(values) for name in names.split())
        yield from (getattr(functional, name)(values) for name in activations.split())
    yield from (x.exp(), x.abs().log(), x.abs().sqrt(), x.abs().rsqrt(), x.reciprocal())
    yield from (functional.hardtanh(x, -2.0, 3.0), functional.leaky_relu(x, 1.5))
    yield from (functional.softplus(x, 2, 1), functional.elu(x, -0.3), functional.gelu(x, True))
    yield from (x.clip(-1, 2), x.clip(edges[3], edges[4]), x.clip(max=0), x**2, x.abs() ** -0.5)
    for axis in (0, -1):
        yield from (functional.softmax(x * 30, axis), functional.log_softmax(x * 30, axis))
    yield from (paddle.increment(edges[:1] * 2, 2.5), paddle.add_n([x, x * x, x]))


@case(
    integer_input(-3, 4, low=-9, high=9),
    literal_input([1, -2, 3, -4]),
    normal_input(-3, 4),
    literal_input(2.5, "float32"),
)
def binary_functions(a, b, x, factor):
    names = "add subtract multiply divide floor_divide remainder maximum minimum"
    comparisons = "equal not_equal less_than less_equal greater_than greater_equal"
    for name in f"{names} {comparisons}".split():
        function = getattr(paddle, name)
        yield from (function(a, b), function(b, a * 2 + 1), function(x, b.astype("float32") / 4))
    yield from (
        a ** b.abs(),
        (a * 2 + 1) ** b,
        a**3,
        a**2.5,
        x.abs() ** x,
        a.abs(),
        a.clip(-2.5, 5.5),
    )
    for name in ("logical_and", "logical_or", "logical_xor"):
        yield from (
            getattr(paddle, name)(a > 0, paddle.logical_not(b > 2)),
            getattr(paddle, name)(a, b),
        )
    for is_bias_last, values in itertools.product((False, True), (a, x)):
        yield paddle.scale(values, 2.5, -1.5, is_bias_last)
        yield paddle.scale(values, factor, 2, is_bias_last)
    yield from (paddle.where(a > 0, x, -x), a.exp(), (a.abs() + 1).log(), a.square(), a.sign())
    yield append_op("elementwise_sub", {"X": x[:, 0], "Y": x}, axis=0)
    for dtype in ("bool", "int32", "float16", "float64"):
        yield (x * 3).astype(dtype).astype("float32")


@case(
    normal_input(-2, 3, -5),
    integer_input(-2, 3, -5, low=-3, high=4, dtype="int32"),
    literal_input(2, "int32"),
)
def reductions(x, integers, k):
    for axis, keep_dim in ((1, False), ([0, -1], True), (None, False), (None, True)):
        for name in ("sum", "mean", "max", "min", "prod"):
            yield getattr(paddle, name)(x, axis=axis, keepdim=keep_dim)
        yield from (integers.sum(axis, keepdim=keep_dim), (x > 0).sum(axis, keepdim=keep_dim))
        yield from (
            (x > 1).any(axis, keep_dim),
            (x > -1).all(axis, keep_dim),
            integers.max(axis, keep_dim),
        )
    yield from (
        x.sum(1, "float64"),
        (x * 3).sum(1, "int32"),
        append_unary("mean", x),
        integers.prod(1),
    )
    for order in (0, 1, 2, 3, INF, -INF):
        yield append_unary("p_norm", x, porder=float(order), axis=1, keepdim=order == 2)
    yield paddle.linalg.norm(x, 3)
    for axis, keep_dim in itertools.product((None, 1, -1), (False, True)):
        yield from (integers.argmax(axis, keep_dim), integers.argmin(axis, keep_dim, "int32"))
    for axis in (None, 0, -1):
        yield from (x.cumsum(axis), integers.cumsum(axis))
    yield append_unary("cumsum", x, axis=1, exclusive=True, reverse=True)
    yield from (
        *x.topk(2, 1),
        *x.topk(k, largest=False),
        append_unary("top_k", x, unused=["Indices"], k=3),
    )


@case(normal_input(-2, 3, 4), normal_input(4, 5), normal_input(4))
def products(x, w, v):
    yield from (x @ w, x @ v, v @ w, v @ v, paddle.bmm(x, x.transpose([0, 2, 1])))
    yield from (
        paddle.matmul(x, x, True),
        paddle.matmul(v, w, True),
        paddle.matmul(x, v, False, True),
    )
    for a, b in ((x, w), (x, v), (v, w), (v, v)):
        yield append_op("matmul", {"X": a, "Y": b}, alpha=0.5)
    yield append_op("mul", {"X": x, "Y": w}, x_num_col_dims=2)


# ---- Movement


@case(normal_input(-4, 5), literal_input([2, 11, 3]), literal_input([0, 0.3, 0.1], "float32"))
def creation(x, integers, floats):
    row_count = paddle.shape(x)[0]
    yield from (
        paddle.arange(9, -3, -4),
        paddle.arange(1, 1.3, 0.1, "float32"),
        paddle.arange(row_count),
    )
    yield from (
        paddle.arange(*integers.unstack()),
        paddle.arange(*floats.unstack(), dtype="float32"),
    )
    yield paddle.arange(0, 2.1, 0.3, "float64")
    yield from (
        paddle.full_like(x, 2.5),
        paddle.ones_like(x, "int64"),
        append_unary("fill_zeros_like", x),
    )
    yield from (paddle.zeros([row_count, 2]), paddle.full([integers[0], 2], floats[1]))
    yield from (paddle.full([2], 2**40 + 1, "int64"), paddle.full([], 0.1, "float64") - 0.1)
    yield from (paddle.assign(np.array([True, False])), paddle.assign(np.int32([[1], [-2]])))
    yield from (functional.one_hot(integers, 12), paddle.shape(x))


@case(normal_input(-2, 4, 1, -6), literal_input([3, -2]), literal_input([0, -1, 2], "int32"))
def shapes(x, shifts, sizes):
    yield from (x.reshape([0, -1, 2]), x.reshape(sizes), x.reshape([sizes[1], sizes[0]]))
    yield from (x.flatten(), x.flatten(1, 2), x.squeeze([1, 2]), x.unsqueeze([0, -1]))
    yield from (append_unary("flatten2", x, unused=["XShape"], axis=axis) for axis in (0, 3))
    yield from (
        append_unary("reshape", x, shape=[0, -1]),
        append_unary("transpose", x, axis=[3, 1, 0, 2]),
    )
    yield from (x.flip([0, -1]), x.tile([2, 1, 3]), x.tile([2, 1, 1, 1, sizes[2]]))
    yield from (x.expand([3, -1, -1, 5, -1]), x.expand([sizes[1], 4, sizes[2], sizes[1]]))
    yield from (x.roll(5), x.roll([1, -8], [1, 3]), x.roll(shifts, [1, 3]), x[:1].expand_as(x))
    yield from (*x.split([1, -1, 2], 1), *x.split([sizes[2], sizes[1]], 3), *x.chunk(2, -1))
    yield from (*x.unstack(1), paddle.stack([x, x * 2], -1), paddle.concat([x, x[:, :0], x], 1))


@case(normal_input(-4, 5, -6), literal_input(2, "int32"), literal_input(-2, "int32"))
def slices(x, i, j):
    full_slice = slice(None)
    for first, last in ((2, -1), (i, j)):
        for index in (
            (first,),
            (last, first),
            (slice(1, last), last, slice(first, None)),
            (slice(None, None, 2), slice(-2, 0, -2)),
            (slice(None, None, -1), 2),
            (full_slice, slice(100, None, -2), slice(1, 100, first)),
            (slice(-100, first),),
            (None, first, slice(1, 3)),
        ):
            yield x[index]
            yield paddle.static.setitem(x * 1.5, index, 7.5)
            yield paddle.static.setitem(x * 1.5, index, x[index] * 2)
    yield from (x[3:3], paddle.slice(x, [0, 2], [-3, i], [1000, j]), x[-1, -1, -1], x[j + 1, j + 1])
    yield paddle.strided_slice(x, [1, 2], [-1, 5], [-100, 1], [-2, -3])


@case(
    normal_input(4, 5, 3),
    integer_input(-6, high=4),
    integer_input(-4, 2, 2, high=4),
    literal_input([1], "int32"),
)
def indexing(x, rows, tuples, axis):
    yield from (x.gather(rows), x.gather(rows[:, None], 1), x.gather(rows[0], 1))
    yield from (x.index_select(rows, 1), x.gather_nd(tuples), x[..., 0].gather_nd(tuples[0, 0]))
    for padding_index in (None, 3, -2):
        yield functional.embedding(tuples, x[0], padding_index)
    for mode, layout in itertools.product(
        ("constant", "reflect", "replicate", "circular"), ("NCHW", "NHWC")
    ):
        yield functional.pad(x[None], [1, 2, 2, 0], mode, 1.5, layout)
    yield functional.pad(x, [0, 1, 2, 0, 1, 1], value=-1.0) + axis.astype("float32")


# ---- Layers


@case(normal_input(-2, 4, -5, -8))
def windows(x):
    w = create_weights(4, 2, 3, 2)
    for padding in (1, [1, 0, 0, 2], "SAME", "VALID"):
        yield functional.conv2d(x, w, stride=(2, 3), padding=padding, dilation=(2, 1), groups=2)
        yield functional.conv2d_transpose(x, w, stride=(2, 3), padding=padding)
    yield functional.conv2d_transpose(x, w, stride=2, padding=1, output_size=(10, 15))
    yield functional.conv2d_transpose(x, w, stride=2, output_padding=(1, 0), groups=2)
    yield functional.conv2d_transpose(x, w[:, :1], stride=2, groups=4)
    options = ((3, 2, 0), (3, 2, 1), (2, 2, 1), (4, 3, [0, 2, 2, 1]), (4, 3, "SAME"))
    for window, ceil in itertools.product(options, (False, True)):
        # A window that is all padding gives the lowest float, which would hide any error.
        yield functional.max_pool2d(x, *window, ceil_mode=ceil).clip(-9)
        for exclusive in (False, True):
            yield functional.avg_pool2d(x, *window, ceil, exclusive)
    yield from (functional.adaptive_avg_pool2d(x, (3, 7)), functional.pixel_shuffle(x, 2))


@case(normal_input(-2, 6, -3, 4))
def normalisation(x):
    yield from (nn.LayerNorm(4)(x), nn.GroupNorm(3, 6, 0.01)(x))
    yield from (nn.InstanceNorm2D(6)(x), nn.GroupNorm(2, 4, data_format="NHWC")(x))
    for y in (x[:, :, 0, 0], x):
        yield functional.batch_norm(
            y, create_weights(6), create_weights(6) + 1, create_weights(6), create_weights(6)
        )
    yield from (
        functional.prelu(x, create_weights(1)),
        functional.prelu(x, create_weights(4), "NHWC"),
    )
    for mode in ("downscale_in_infer", "upscale_in_train"):
        yield functional.dropout(x, 0.3, training=False, mode=mode)


@case(
    normal_input(-1, 2, -10, -3),
    literal_input([8, 3], "int32"),
    literal_input([0.9, 1.7], "float32"),
)
def resizing(x, size, scales):
    for mode, options in (
        ("nearest", {}),
        ("bilinear", {}),
        ("bilinear", {"align_mode": 1}),
        ("bilinear", {"align_corners": True}),
        ("bicubic", {}),
    ):
        for target in ((9, 4), (1, 7), size):
            yield functional.interpolate(x, target, mode=mode, **options)
        for scale in (2, (0.7, 41), 1.05, scales):
            yield functional.interpolate(x, scale_factor=scale, mode=mode, **options)
    for name, align in itertools.product(("nearest", "bilinear"), (False, True)):
        options = {"align_corners": align, "interp_method": name}
        yield append_unary(f"{name}_interp", x, out_h=19, out_w=123, **options)
        yield append_unary(f"{name}_interp", x, scale=41.0, **options)


@case(normal_input(-2, 3, -4, -5), uniform_input(-2, -3, 6, 3, low=-2.5, high=2.5))
def grid_sampling(x, grid):
    for options in itertools.product(("bilinear", "nearest"), PADDING_MODES, (False, True)):
        yield functional.grid_sample(x, (grid[..., :2] * 4).floor() / 4, *options)
        yield functional.grid_sample(x[:, None], (grid[:, None] * 4).floor() / 8, *options)


@case(normal_input(-3, -6, 4), literal_input([6, 1, 4], "int32", dynamic=True))
def recurrent(x, lengths):
    layers = (nn.LSTM(4, 5, 2, "bidirect"), nn.GRU(4, 5, 1, "bidirect"), nn.SimpleRNN(4, 3))
    for layer, sequence_lengths in itertools.product(layers, (None, lengths)):
        yield from paddle.utils.flatten(layer(x, sequence_length=sequence_lengths))


case(literal_input([[0.1, 0, 0.6, 0.3]], "float32"), is_fixture=True)(paddle_signals.random_moments)
case(normal_input(-3, 40), is_fixture=True)(paddle_signals.transforms)


@case(normal_input(-4, -3), literal_input([1, 0, 1, 0], "int32", dynamic=True), is_fixture=True)
def dummy_copied_by_a_branch(x, mask):
    """As in PaddleOCR's SAR, a loop's variable starts as a scalar, and only a branch sets it."""
    row_count = paddle.shape(x)[0]

    def run_iteration(i, state):
        return i + 1, build_legacy_cond(mask[i] > 0, lambda: x * x[i], lambda: paddle.assign(state))

    dummy = paddle.zeros([])
    dummy.desc.set_shape(x.shape)
    initial_values = [paddle.zeros([], "int32"), dummy]
    yield paddle.static.nn.while_loop(lambda i, _: i < row_count, run_iteration, initial_values)[1]


@case(normal_input(2, -1, 3), is_fixture=True)
def squeeze_of_a_dynamic_axis(x):
    yield x.squeeze(1) * 2


@case(normal_input(-2, 3))
def arrays(x):
    first = paddle.zeros([1], "int64")
    array = paddle.tensor.array_write(x * 2, first + 1, paddle.tensor.array_write(x, first))
    yield from (paddle.tensor.array_read(array, first + 1), paddle.tensor.array_length(array))
    for is_stacked in (False, True):
        yield paddle.tensor.manipulation.tensor_array_to_tensor(array, 1, is_stacked)[0]
