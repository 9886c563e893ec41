"""One small function for each of Paddle's ops, or for a group of elementwise ones.

A signature has a word for each input. A letter is a dynamic axis, a digit is a fixed one, and a
suffix such as `:int64` replaces float32. Integer inputs hold 0 and 1.
"""

import math

import numpy as np
import paddle
from paddle import _C_ops, nn
from paddle.nn import functional
from paddle.static import setitem
from paddle.tensor import array_length, array_read, array_write

ROWS = {}


def add_rows(signature, **functions):
    ROWS.update({name: (signature, function) for name, function in functions.items()})


def apply_all(module, names):
    return lambda *inputs: [getattr(module, name)(*inputs) for name in names.split()]


def get_size(x, axis):
    return paddle.shape(x)[axis]


def make_weights(*shape):
    return paddle.arange(1.0, 1 + math.prod(shape)).reshape(shape).sin()


def write_array(x):
    first = paddle.zeros([1], "int64")
    return array_write(x * 2, first + 1, array_write(x, first))


def append_rows(x):
    def append_row(index, array):
        return index + 1, array_write(x[index[0]], index, array)

    start = [paddle.zeros([1], "int64"), paddle.tensor.create_array("float32")]
    _, array = paddle.static.nn.while_loop(lambda i, _: i < get_size(x, 0), append_row, start)
    return array_length(array)


def double_in_loop(x):
    start = [paddle.zeros([1], "int64"), x]
    return paddle.static.nn.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), start)[1]


# ---- Elementwise

add_rows(
    "ab",
    unary=apply_all(
        paddle,
        "abs sign floor ceil trunc round isnan isinf isfinite sqrt rsqrt exp erf log log2 log10 "
        "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh expm1 log1p reciprocal square "
        "logit stanh assign",
    ),
    activations=apply_all(
        functional,
        "relu relu6 sigmoid silu swish hardswish hardsigmoid hardtanh gelu leaky_relu elu celu "
        "thresholded_relu selu softplus mish log_sigmoid softsign tanhshrink softshrink hardshrink",
    ),
    scalar_arithmetic=lambda x: [x**3, x * 2 + 1, x.clip(0, 1), x.astype("uint8")],
    dropout=lambda x: functional.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
    increment=lambda x: _C_ops.increment(x.sum().reshape([1]), 2.0),
)
add_rows(
    "a1 b",
    binary=apply_all(
        paddle,
        "add subtract multiply divide floor_divide remainder maximum minimum equal not_equal "
        "less_than less_equal greater_than greater_equal logical_and logical_or logical_xor",
    ),
    elementwise_pow=lambda x, y: x.abs() ** y,
    fmax=apply_all(paddle, "fmax fmin"),
    lerp=lambda x, y: paddle.lerp(x, y, 0.25),
    broadcast_tensors=lambda x, y: paddle.broadcast_tensors([x, y]),
)
add_rows(
    "ab:int64 b:int64",
    bitwise=lambda x, y: [x & y, x | y, x ^ y, ~x, paddle.logical_not(x)],
)
add_rows(
    "ab b",
    atan2=lambda x, y: paddle.atan2(x, x + y),
    where=lambda x, y: paddle.where(x > y, x, -x),
    masked_fill=lambda x, y: paddle.masked_fill(x, y > 0, 7),
    masked_select=lambda x, y: x.masked_select(x > y),
    mv=paddle.mv,
    matmul_vector=paddle.matmul,
)

# ---- Reductions and ordering

for name in ("sum", "prod", "mean", "max", "min", "amax", "amin", "logsumexp", "argmax", "argmin"):
    reduce = getattr(paddle, name)
    ROWS[name] = "ab", lambda x, reduce=reduce: reduce(x, 1)
    ROWS[f"{name}_of_all"] = "ab", reduce
add_rows(
    "ab",
    any=lambda x: [(x > 0).any(1), (x > 0).all(1), (x > 0).any(), (x > 0).all()],
    integer_sum=lambda x: (x > 0).sum(1, keepdim=True),
    integer_mean=lambda x: (x * 9).astype("int32").mean(1),
    p_norm=lambda x: [paddle.linalg.norm(x, order, 1) for order in (0, 1, 2, 3)],
    maximum_norm=lambda x: paddle.linalg.norm(x, float("inf"), 1),
    minimum_norm=lambda x: paddle.linalg.norm(x, -float("inf"), 1),
    negative_norm=lambda x: paddle.linalg.norm(x, -1, 1),
    frobenius_norm=lambda x: paddle.linalg.norm(x, "fro", [0, 1]),
    softmax=lambda x: [functional.softmax(x), functional.softmax(x, 0)],
    log_softmax=lambda x: [functional.log_softmax(x), functional.log_softmax(x, 0)],
    cumsum=lambda x: [x.cumsum(0), x.cumsum(1), x.cumsum()],
    topk=lambda x: x.topk(2),
    topk_of_all=lambda x: x.topk(get_size(x, 1).astype("int32")),
    argsort=lambda x: [x.argsort(), x.sort(0, True)],
    nonzero=lambda x: (x > 0).nonzero(),
    unique=lambda x: x.floor().unique(True, True, True),
    dot=lambda x: paddle.dot(x, x),
)

# ---- Matrix products

add_rows(
    "ab bc c",
    matmul=lambda x, y, _: x @ y,
    transposed_matmul=lambda x, y, _: paddle.matmul(y, x, True, True),
    linear=functional.linear,
    addmm=lambda x, y, z: paddle.addmm(z[None], x, y, 2.0, 0.5),
)
add_rows("nab nbc", bmm=paddle.bmm, batched_matmul=paddle.matmul)
add_rows("na4", matmul_by_constant=lambda x: x @ make_weights(4, 5))

# ---- New tensors

add_rows(
    "ab",
    full=lambda x: [paddle.full_like(x, 2), paddle.full([get_size(x, 1), 2], 3.0)],
    full_with_tensor=lambda x: paddle.full(paddle.shape(x), x.sum()),
    full_batch_size_like=lambda x: _C_ops.full_batch_size_like(
        x, [-1, 3], paddle.float32, 2.0, 0, 0, paddle.CPUPlace()
    ),
    empty=lambda x: [paddle.shape(paddle.empty_like(x)), paddle.empty(paddle.shape(x)).numel()],
    arange=lambda x: [
        paddle.arange(get_size(x, 0)),
        paddle.arange(1, get_size(x, 1), 2, "float32"),
    ],
    linspace=lambda x: paddle.linspace(0, 1, get_size(x, 0).astype("int32")),
    eye=lambda x: paddle.eye(get_size(x, 0), get_size(x, 1)),
    triangles=lambda x: [x.tril(), x.triu(1)],
)
add_rows(
    "a:int64 b",
    one_hot=lambda indices, x: functional.one_hot(indices, get_size(x, 0)),
    sequence_mask=lambda lengths, x: functional.sequence_mask(lengths, get_size(x, 0)),
    longest_sequence_mask=lambda lengths, _: functional.sequence_mask(lengths),
    meshgrid=lambda indices, x: paddle.meshgrid(indices.astype("float32"), x),
)

# ---- Shapes

add_rows(
    "abc",
    reshape_inferring=lambda x: x.reshape([-1, 2]),
    reshape_copying=lambda x: x.reshape([0, 0, 0, 1]),
    reshape_copying_first=lambda x: x.reshape([0, -1]),
    reshape_copying_two=lambda x: x.reshape([0, 0, -1, 2]),
    reshape_copying_last=lambda x: x.reshape([-1, 1, 0]),
    reshape_by_sizes=lambda x: x.reshape([get_size(x, 2), get_size(x, 0), get_size(x, 1)]),
    reshape_by_size_inferring=lambda x: x.reshape([get_size(x, 0), -1]),
    reshape_by_moved_size=lambda x: x.reshape([-1, get_size(x, 2)]),
    flatten=lambda x: [x.flatten(), x.flatten(1), x.flatten(0, 1)],
    squeeze=lambda x: x.unsqueeze([0, -1]).squeeze(0),
    transpose=lambda x: x.transpose([2, 0, 1]),
    flip=lambda x: x.flip([0, 2]),
    roll=lambda x: [x.roll(1), x.roll([1, -2], [0, 2])],
    concat=lambda x: [paddle.concat([x, x * 2], 1), paddle.concat([x, x.sum(1, keepdim=True)], 1)],
    stack=lambda x: paddle.stack([x, x * 2], 1),
    split=lambda x: x.split([1, -1], 1),
    split_by_size=lambda x: x.split([get_size(x, 1) // 2, -1], 1),
    split_with_num=lambda x: x.split(2, 1),
    expand=lambda x: x[:, None].expand([2, -1, get_size(x, 2), -1, -1]),
    expand_as=lambda x: x.sum(1, keepdim=True).expand_as(x),
    tile=lambda x: x.tile([2, 1, 3]),
    tile_by_size=lambda x: x.sum(0).tile([get_size(x, 0), 1]),
    repeat_interleave=lambda x: x.repeat_interleave(2, 1),
    slice=lambda x: [x[1:], x[:, :-1], x[:, :, 1:100]],
    slice_by_size=lambda x: paddle.slice(x, [0], [0], [get_size(x, 1)]),
    slice_index=lambda x: x[:, -1],
    slice_two_indices=lambda x: x[0, -1],
    strided_slice=lambda x: [x[::2], x[:, ::-1], x[:, :, 3:0:-2]],
    set_value=lambda x: setitem(x * 2, (slice(None), slice(1, None, 2)), 7.5),
    set_value_index=lambda x: setitem(x * 2, 0, 7.5),
    set_value_with_tensor=lambda x: setitem(x * 2, slice(None, None, -1), x),
    pad=lambda x: functional.pad(x, [1, 0, 0, 2, 1, 1], value=1.5),
)
add_rows("a2b", unstack=lambda x: x.unstack(1), unbind=lambda x: x.unbind(1))
for mode in ("constant", "reflect", "replicate", "circular"):
    ROWS[f"pad3d_{mode}"] = "nchw", lambda x, mode=mode: functional.pad(x, [1, 1, 0, 1], mode, 1.5)

# ---- Indexing by data

add_rows(
    "ab n:int64 nb",
    gather=lambda x, rows, _: x.gather(rows),
    index_select=lambda x, rows, _: x.index_select(rows, 1),
    gather_nd=lambda x, rows, _: x.gather_nd(rows[:, None]),
    embedding=lambda x, rows, _: _C_ops.embedding(rows, x, 1, False),
    scatter=lambda x, rows, updates: x.scatter(rows, updates),
    scatter_adding=lambda x, rows, updates: x.scatter(rows, updates, overwrite=False),
    scatter_nd_add=lambda x, rows, updates: x.scatter_nd_add(rows[:, None], updates),
    index_add=lambda x, rows, updates: x.index_add(rows, 0, updates),
    index_put=lambda x, rows, updates: x.index_put((rows,), updates, True),
    index_put_by_mask=lambda x, *_: x.index_put((x > 0,), paddle.ones([1])),
)
add_rows(
    "ab an:int64 an",
    take_along_axis=lambda x, indices, _: x.take_along_axis(indices, 1, broadcast=False),
    index_sample=lambda x, indices, _: x.index_sample(indices),
    put_along_axis=lambda x, indices, updates: _C_ops.put_along_axis(
        x, indices, updates, 1, "add", True
    ),
)

# ---- Layers

add_rows(
    "n4hw",
    conv2d=lambda x: functional.conv2d(x, make_weights(2, 4, 3, 3), padding=1),
    conv2d_same=lambda x: functional.conv2d(x, make_weights(2, 4, 3, 3), None, 2, "SAME"),
    conv2d_of_padding=lambda x: functional.conv2d(x, make_weights(2, 4, 1, 1), padding=1),
    depthwise_conv2d=lambda x: _C_ops.depthwise_conv2d(
        x, make_weights(4, 1, 3, 3), [1, 1], [1, 1], "EXPLICIT", 4, [1, 1], "NCHW"
    ),
    conv2d_transpose=lambda x: functional.conv2d_transpose(x, make_weights(4, 2, 2, 2), stride=2),
    overlapping_conv2d_transpose=lambda x: functional.conv2d_transpose(x, make_weights(4, 2, 3, 3)),
    depthwise_conv2d_transpose=lambda x: functional.conv2d_transpose(
        x, make_weights(4, 1, 2, 2), stride=2, groups=4
    ),
    batch_norm=lambda x: functional.batch_norm(x, *[make_weights(4).abs()] * 4),
    group_norm=lambda x: functional.group_norm(x, 2, 1e-5, make_weights(4), make_weights(4)),
    instance_norm=lambda x: functional.instance_norm(x),
    prelu=lambda x: functional.prelu(x, make_weights(4)),
    maxout=lambda x: functional.maxout(x, 2),
    channel_shuffle=lambda x: functional.channel_shuffle(x, 2),
    pixel_shuffle=lambda x: functional.pixel_shuffle(x, 2),
)
add_rows("nc46", pixel_unshuffle=lambda x: functional.pixel_unshuffle(x, 2))
add_rows(
    "nchw",
    max_pool2d=lambda x: functional.max_pool2d(x, 2),
    padded_max_pool2d=lambda x: functional.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    avg_pool2d=lambda x: functional.avg_pool2d(x, 3, 1, 1),
    inclusive_avg_pool2d=lambda x: functional.avg_pool2d(x, 2, 2, 1, True, False),
    same_pool2d=lambda x: functional.avg_pool2d(x, 3, 2, "SAME"),
    adaptive_avg_pool2d=lambda x: functional.adaptive_avg_pool2d(x, 2),
    global_avg_pool2d=lambda x: functional.adaptive_avg_pool2d(x, 1),
    adaptive_max_pool2d=lambda x: functional.adaptive_max_pool2d(x, 2),
    max_pool2d_with_index=lambda x: functional.max_pool2d(x, 2, return_mask=True)[0],
    layer_norm=lambda x: _C_ops.layer_norm(x, None, None, 1e-5, 2),
    nearest_interp=lambda x: functional.interpolate(x, scale_factor=2),
    bilinear_interp=lambda x: functional.interpolate(x, (3, 5), mode="bilinear"),
    bicubic_interp=lambda x: functional.interpolate(x, scale_factor=1.5, mode="bicubic"),
)
add_rows(
    "n2dhw",
    conv3d=lambda x: functional.conv3d(x, make_weights(2, 2, 3, 3, 3), padding=1),
    pool3d=lambda x: functional.avg_pool3d(x, 2),
    max_pool3d_with_index=lambda x: functional.max_pool3d(x, 2, return_mask=True)[0],
    trilinear_interp=lambda x: functional.interpolate(x, (2, 3, 5), mode="trilinear"),
)
add_rows("ncw", linear_interp=lambda x: functional.interpolate(x, [5], mode="linear"))
add_rows(
    "nchw nab2",
    grid_sample=functional.grid_sample,
    nearest_grid_sample=lambda x, grid: functional.grid_sample(x, grid, "nearest", "border"),
)
add_rows(
    "na4",
    lstm=lambda x: paddle.utils.flatten(nn.LSTM(4, 3, direction="bidirect")(x)),
    gru=lambda x: nn.GRU(4, 3)(x),
    simple_rnn=lambda x: nn.SimpleRNN(4, 3)(x),
)

# ---- Arrays and control flow

add_rows(
    "ab",
    array_read=lambda x: array_read(write_array(x), paddle.ones([1], "int64")),
    array_to_tensor=lambda x: [paddle.stack(write_array(x), 1), paddle.concat(write_array(x), 1)],
    array_pop=lambda x: _C_ops.array_pop(write_array(x), -1),
    array_in_loop=append_rows,
    loop=double_in_loop,
    branch=lambda x: paddle.static.nn.cond(x.sum() > 0, lambda: x.sum(0), lambda: x.prod(0)),
)

# ---- Ops that Paddle's Python API does not make directly

add_rows(
    "ab",
    pow=lambda x: _C_ops.pow(x, 3),
    shape=_C_ops.shape,
    assign_value=lambda x: x[:, :, None] + paddle.assign(np.float32([1, 2])),
    empty_like=lambda x: paddle.shape(_C_ops.empty_like(x, x.dtype, paddle.CPUPlace())),
    copies=lambda x: [_C_ops.share_data_(x * 2), _C_ops.memcpy(x, 0), _C_ops.assign_out_(x, x * 2)],
    slice_array=lambda x: paddle.stack(_C_ops.slice_array(write_array(x), [1], [2])),
    slice_array_dense=lambda x: _C_ops.slice_array_dense(write_array(x), [1]),
)
add_rows("ab bc c", linear_v2=lambda x, y, bias: _C_ops.linear_v2(x, y, bias, False))


# ---- Matrices, patches and losses

add_rows(
    "ab",
    einsum=lambda x: paddle.einsum("ij,kj->ik", x, x),
    kron=lambda x: paddle.kron(x, x),
    diagonals=lambda x: (x.diagonal(1), paddle.diag_embed(x, -1)),
    cumulative=lambda x: (x.cumprod(1), x.logcumsumexp(0), *x.cummax(1)),
    searchsorted=lambda x: paddle.searchsorted(x.sort(), x * 0.5),
    elementwise_losses=lambda x: (
        functional.smooth_l1_loss(x, x * x, "none"),
        functional.binary_cross_entropy_with_logits(x, x.sigmoid(), reduction="none"),
    ),
)
add_rows("n33", inverse=paddle.inverse)
add_rows(
    "n246",
    unfold=lambda x: functional.unfold(x, 2),
    unpool=lambda x: functional.max_unpool2d(*functional.max_pool2d(x, 2, return_mask=True), 2),
)
