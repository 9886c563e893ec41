"""New tensors, shapes, slices, padding and indexing."""

import itertools

import paddle
from paddle.nn import functional

from tests.conformance.cases import integer_input, literal_input, normal_input
from tests.conformance.paddle_ops.case import case

FULL_SLICE = slice(None)


@case(normal_input(-4, 5), literal_input([2, 11, 3]), literal_input([0.5, -2.0, -0.3], "float32"))
def creation(x, integers, floats):
    row_count = paddle.shape(x)[0]
    yield from (paddle.arange(7), paddle.arange(9, -3, -4), paddle.arange(0.1, 1.0, 0.25))
    yield from (
        paddle.arange(row_count),
        paddle.arange(1, row_count * 3, 2),
        paddle.arange(row_count, -1, -2),
    )
    yield from (paddle.arange(*integers.unbind()), paddle.arange(*floats.unbind(), dtype="float32"))
    yield from (
        paddle.arange(row_count, dtype="float32"),
        paddle.arange(integers[1], 2, -integers[2]),
    )
    yield from (
        paddle.linspace(-1, 2, 5),
        paddle.linspace(floats[0], floats[1], row_count.astype("int32")),
    )
    yield from (paddle.linspace(3, 4, 1), paddle.eye(3), paddle.eye(row_count, 6, "int32"))
    yield from (
        paddle.full_like(x, 2.5),
        paddle.ones_like(x, "int64"),
        paddle.zeros([row_count, 2]),
    )
    yield from (
        paddle.full([integers[0], 2], floats[0]),
        paddle.to_tensor([[1.5, 2], [3, 4]]) * row_count,
    )
    yield from (
        paddle.numel(x),
        paddle.shape(paddle.empty_like(x)),
        functional.one_hot(integers, 12),
    )
    yield paddle.shape(paddle.empty([row_count, 2]))
    for diagonal in (-1, 0, 2):
        yield from (x.tril(diagonal), x[None].triu(diagonal))
    yield from (
        functional.sequence_mask(integers),
        functional.sequence_mask(integers, 4, "float32"),
    )


@case(normal_input(-2, 4, 1, -6), literal_input([3, -2]))
def shapes(x, shifts):
    yield from (x.reshape([0, -1, 2]), x.flatten(), x.flatten(1, 2), x.squeeze([1, 2]))
    yield from (x.unsqueeze([0, -1]), x.flip([0, -1]), x.tile([2, 1, 3]), x.tile([2, 1, 1, 1, 2]))
    yield from (x.expand([3, -1, -1, 5, -1]), x[:1].expand_as(x), x.repeat_interleave(3, 1))
    yield from (x.roll(5), x.roll([1, -8], [1, 3]), x.roll(shifts, [1, 3]), x.repeat_interleave(2))
    yield from (*x.split([1, -1, 2], 1), *x.chunk(2, -1), *x.unbind(1), *x.unstack(2))
    yield from (*x.split([shifts[0], -1], 3), paddle.stack([x, x * 2], -1))
    for sections in (24, [1] * 19 + [5]):
        yield paddle.concat(x.reshape([2, 24]).split(sections, 1)[::-1], 1)
    yield from paddle.meshgrid(x[0, 0, 0], x[1, :, 0, 0])
    yield from paddle.broadcast_tensors([x[0, 0], x[0, :, :, :1]])


@case(normal_input(-2, 4, 6, 8))
def shuffles(x):
    for layout in ("NCHW", "NHWC"):
        yield functional.pixel_shuffle(x, 2, layout)
        yield functional.pixel_unshuffle(x, 2, layout)
        yield functional.channel_shuffle(x, 2, layout)


def list_subscripts(i, j):
    """Yields subscripts from `i` > 0 and `j` < 0, which are integers or tensors."""
    yield from ((i,), (j, i), (FULL_SLICE, j), (slice(1, j), j, slice(i, None)))
    yield from ((slice(None, None, 2), slice(j, 0, -2)), (slice(None, None, -1), i))
    yield from (
        (FULL_SLICE, FULL_SLICE, slice(1, 100, i)),
        (FULL_SLICE, slice(4, 0, j)),
        (slice(-100, i),),
    )
    yield from ((None, i, slice(1, 3)), (j, FULL_SLICE, slice(None, None, 3), None))


@case(normal_input(-4, 5, -6), literal_input(2), literal_input(-2))
def slices(x, i, j):
    for index in (*list_subscripts(2, -1), *list_subscripts(i, j)):
        yield x[index]
    yield from (x[j + 1], x[j + 1, j + 1], x[3:1], paddle.slice(x, [0, 2], [-3, i], [1000, j]))
    yield paddle.strided_slice(x, [1, 2], [-1, 5], [-100, 1], [-2, -3])


@case(normal_input(-4, 5, -6), literal_input(2), literal_input(-2))
def set_slices(x, i, j):
    for index in (*list_subscripts(2, -1), *list_subscripts(i, j)):
        yield paddle.static.setitem(x.clone(), index, 7.5)
        yield paddle.static.setitem(x.clone(), index, x[index] * 2)
    yield paddle.static.setitem(x.clone(), (slice(1, 3), 0), x[3, 4])
    yield paddle.static.setitem(x.clone(), (1, FULL_SLICE, 2), x[:1, None, :, 0])
    yield paddle.static.setitem(x.astype("int32"), slice(2, None), -3)


@case(
    normal_input(-2, 3, -4, 5), literal_input([1, 0, 2, 1], "int32"), literal_input(2.5, "float32")
)
def padding(x, widths, value):
    modes = ("constant", "reflect", "replicate", "circular")
    for mode, layout in itertools.product(modes, ("NCHW", "NHWC")):
        yield functional.pad(x, [1, 2, 2, 0], mode, 1.5, layout)
    yield functional.pad(x, widths, "reflect")
    yield functional.pad(x[0], [2, 1], "replicate", data_format="NCL")
    yield functional.pad(x[None], [1, 0, 0, 2, 1, 1], "circular", data_format="NCDHW")
    yield functional.pad(x, [0, 1, 2, 0, 1, 1, 0, 3], value=-1.0)
    yield functional.pad(x, [0, 1, 2, 0, 1, 1, 0, 3], value=value)


@case(
    normal_input(4, 5, 3),
    integer_input(-6, high=4),
    integer_input(-4, 2, 3, high=5),
    normal_input(-6, 5, 3),
)
def indexing(x, rows, indices, updates):
    yield from (x.gather(rows), x.gather(rows[:, None], 1), x.gather(rows[0], 1))
    yield from (x.index_select(rows, 1), x.gather_nd(indices[..., :2] % 4))
    yield from (x.take_along_axis(indices, 1), x[..., 0].index_sample(indices[..., 0]))
    yield from (x[rows], x[:, rows], x[rows, rows], x[rows, :, rows % 3], x[indices % 4])
    for padding_index in (None, 3, -2):
        yield functional.embedding(indices, x[0], padding_index)
    yield from (x.scatter(rows, updates), x.scatter(rows, updates, overwrite=False))
    yield from (x.scatter_nd_add(rows[:, None], updates), x.index_add(rows, 0, updates))
    for reduce, include_self in itertools.product(
        ("assign", "add", "mul", "amin", "amax"), (True, False)
    ):
        yield x.put_along_axis(indices, updates[:4, :2], 1, reduce, include_self, broadcast=False)
    for accumulate in (False, True):
        yield x.index_put((rows, rows), updates[:, 0], accumulate)
    yield paddle.static.setitem(x.clone(), rows, 2.0)


@case(normal_input(-4, 5), integer_input(-3, 4, high=6))
def sizes_from_data(x, integers):
    yield from (x.floor().nonzero(), (x > 9).nonzero(), *paddle.where(integers > 2))
    yield from (x.masked_select(x > 0), x[0].masked_select(x < 0), x[x > 0], x[x[:, 0] > 0])
    yield from (
        *integers.unique(True, True, True),
        *x[0].unique(False, True, axis=0, dtype="int32"),
    )
    yield paddle.static.setitem(x.clone(), x > 0, 0.5)
    yield x.index_put((x[:, 0] > 0,), x[0])


@case(normal_input(-3, 4), integer_input(3, high=3), is_fixture=True)
def rearranging(x, rows):
    row_count = paddle.shape(x)[0]
    yield paddle.arange(row_count, 0, -1) * paddle.numel(x)
    yield x.tril() + paddle.eye(row_count, 4) + paddle.full_like(x, 2) + paddle.linspace(0, 1, 4)
    yield paddle.stack(x.flip(0).roll(1, 1).split([1, 1, -1], 1)[:2]).tile([2]).squeeze(0)
    yield paddle.concat(x.unbind(1)).expand([2, -1]).repeat_interleave(2, 0)
    yield functional.pad(x[None, ::-1, 1::2], [1, 1], "reflect", data_format="NCL")
    yield paddle.static.setitem(paddle.static.setitem(x * 2, (0, slice(1, 3)), 7.5), rows[0], x[1])
    yield (
        x.gather(rows) + functional.embedding(rows, x.reshape([3, 4])) + x.gather_nd(rows[:, None])
    )
    yield x.scatter(rows, x, overwrite=False).take_along_axis(rows[:, None], 1, broadcast=False)
    yield from (x.masked_select(x > 0), (x > 0).nonzero(), *rows.unique(return_counts=True))


@case(integer_input(-3, 4, high=3), normal_input(3, 4), is_fixture=True)
def logic_and_scattering(integers, x):
    rows, is_large, is_odd = integers[:, 0], integers > 1, integers % 2 == 1
    yield paddle.logical_xor(
        paddle.logical_and(is_large, is_odd), paddle.logical_or(is_large, is_odd)
    ).any(0)
    yield (~integers & (integers * 3 | rows[0]) ^ integers) + paddle.logical_not(
        x.isnan() | x.isinf()
    ).all().astype("int64")
    yield x.index_select(rows).index_add(rows, 0, x).scatter_nd_add(rows[:, None], x).triu()
    yield x.put_along_axis(integers[:1, :1], 2.0, 1, "mul").index_put((rows,), x[0], True)
    yield x.index_sample(integers).atan2(x).fmin(x).pow(2).amax(0) + x[0].expand_as(x).amin(0)
    yield functional.one_hot(x.argmax(1), 4) + functional.sequence_mask(rows, 4, "float32")
    yield from (*paddle.meshgrid(*x[0].chunk(2)), functional.pad(x, [0, 1, 2, 0]).unstack()[1])
    yield functional.layer_norm(x, 4).mv(paddle.to_tensor([1.0, 2, 3, 4]))


@case(literal_input([0, 0.3, 0.1, 2.5], "float32"), is_fixture=True)
def fractional_ranges(x):
    yield from (paddle.arange(1, 1.3, 0.1), paddle.arange(0, 2.1, 0.3), paddle.arange(2.1, 0, -0.7))
    yield from (paddle.arange(0, 4.5, dtype="int64"), paddle.arange(0.5, 5, 1.5, dtype="int32"))
    yield from (paddle.arange(x[0], x[1], x[2]), paddle.arange(x[0], x[1], 0.1))
    yield from (functional.sequence_mask(x, 4), functional.sequence_mask(x))


@case(normal_input(-2, -3, 4), literal_input([0, -1, 2]), is_fixture=True)
def special_sizes(x, sizes):
    """Sizes of 0 and -1 that are known only at run time."""
    zero, minus_one, two = sizes.unbind()
    row_count, column_count = paddle.shape(x)[0], paddle.shape(x)[1]
    yield from (x.reshape(sizes), x.reshape([column_count - 3, row_count - 3]))
    yield from (x[:1].expand([two, minus_one, 4]), x[:1].expand([zero, row_count - 3, 4]))
    yield from (*x.split([1, minus_one], 1), *x.split([row_count - 3, two], 2))
    yield from (paddle.eye(two, minus_one), functional.sequence_mask(sizes, minus_one))


@case(normal_input(-2, 0, -3), literal_input([0, -1, 2]), is_fixture=True)
def empty_tensors(x, sizes):
    yield from (x.reshape([0, 0, 5]), x.reshape([0, -1]), x.reshape(sizes), x.reshape([5, 1, 1, 0]))
    yield from (x.norm(float("inf"), 1), x.norm(-1, 1), x.cumsum(2))


@case(literal_input([300.7, -1.5, 70000, -129], "float32", dynamic=True), is_fixture=True)
def narrowing_casts(x):
    yield from (x.astype("uint8"), x.astype("float64").astype("int8"), x.astype("int16"))
    yield from (paddle.full([2], 300, "uint8"), paddle.full([1], -1, "uint8"))
    yield from (paddle.full([2], x[0], "uint8"), x.sum(dtype="int16"))


@case(literal_input([2**60 + 1, -3]), is_fixture=True)
def large_integers(x):
    yield from (x + paddle.to_tensor([2**60 + 1, -(2**62) - 1]), x // 3, x.cumsum())
    yield from (paddle.arange(x[0], x[0] + 3), paddle.arange(2**60, x[0] + 1))
