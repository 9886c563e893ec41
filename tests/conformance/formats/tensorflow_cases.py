"""TensorFlow's ops over their attributes."""

from functools import partial
from itertools import product

import numpy as np

from tests.conformance.cases import integer_input, literal_input, normal_input, uniform_input
from tests.conformance.formats import (  # noqa: F401
    tensorflow_detection_cases,
    tensorflow_quantized_cases,
    tensorflow_signal_cases,
    tensorflow_v1_cases,
)
from tests.conformance.formats.tensorflow_case import (
    ALL_FORMS,
    CASES,
    FROZEN,
    V1,
    case,
    create_weights,
    tf,
    v1,
)

__all__ = ["CASES"]
raw = tf.raw_ops


# ---- Arithmetic


@case(literal_input([[1, 2, 3]], "float32", dynamic=True), literal_input(1, "int32"))
def consumers_of_half_values(x, n):
    for dtype in (tf.float16, tf.bfloat16):
        half = tf.cast(x, dtype)
        p = tf.nn.softmax(half)
        yield tf.equal(p, tf.expand_dims(tf.reduce_max(p, -1), -1))
        yield tf.cast(p - tf.reshape(p, [-1]), tf.float32)
        yield tf.equal(p, tf.cond(n > 0, lambda p=p: p, lambda p=p: -p))
        yield tf.equal(tf.math.reciprocal(half), tf.constant(1 / 3, dtype))
    half = tf.cast(x, tf.float16)
    yield tf.math.is_inf(half * 30000)
    yield tf.cast(tf.math.divide_no_nan(half, tf.square(half * 1e-5)), tf.float32)
    yield raw.ResizeBilinear(images=half[None, :, :, None] / (half[0, 0] + 6), size=[1, 3])


@case(
    normal_input(-2, 5),
    uniform_input(5, low=0.5, high=2),
    integer_input(-2, 5, low=-9, high=9, dtype="int32"),
)
def arithmetic(x, y, n):
    for name in (
        "Add",
        "AddV2",
        "Sub",
        "Mul",
        "RealDiv",
        "Maximum",
        "Minimum",
        "FloorDiv",
        "FloorMod",
        "SquaredDifference",
        "Greater",
        "Less",
    ):
        yield getattr(raw, name)(x=x, y=y)
    yield tf.add_n([x, x * y, x])
    yield from (tf.equal(n, 3), tf.not_equal(n, 3), n // 4, n % -4, raw.Div(x=n, y=4))
    yield from ((n > 0) & (x <= 0), (n >= 0) | ~(x < 0), tf.math.divide_no_nan(x, tf.floor(x)))
    yield from (tf.math.rsqrt(y), tf.sqrt(y), tf.math.log(y), y**x, tf.math.log1p(y))
    for function in (
        tf.nn.relu,
        tf.nn.relu6,
        tf.sigmoid,
        tf.nn.softplus,
        tf.tanh,
        tf.nn.softmax,
        tf.nn.log_softmax,
        tf.nn.elu,
        tf.nn.selu,
        tf.nn.leaky_relu,
        tf.nn.softsign,
        tf.math.erfc,
        tf.round,
        tf.math.expm1,
    ):
        yield function(x * 4)
    yield from (tf.cast(x * 4, tf.int64), tf.cast(tf.cast(x, tf.float16) + 1, tf.float32))
    yield from (tf.where(n > 0, x, y), v1.where(n[:, 0] > 0, x, -x))
    for function in (tf.tan, tf.sinh, tf.cosh, tf.asin, tf.acos, tf.atan, tf.asinh, tf.atanh):
        yield function(tf.tanh(x) * 0.9)
    yield from (tf.acosh(y + 1), tf.truncatemod(n, 4), tf.truncatemod(x * 4, y), ~n)
    yield from (n & 6, n | 6, n ^ 6)


@case(normal_input(-2, 3, 4), literal_input([2, 0], "int32"))
def reductions(x, axes):
    for function in (tf.reduce_mean, tf.reduce_sum, tf.reduce_max, tf.reduce_min, tf.reduce_prod):
        yield from (
            function(x, [0, -1]),
            function(x, 1, keepdims=True),
            function(x),
            function(x, []),
        )
    yield from (
        tf.reduce_any(x > 1, 1),
        tf.reduce_all(x > -1, 2),
        tf.argmax(x, 1),
        tf.argmin(x, -1, tf.int32),
    )
    yield from (tf.reduce_mean(tf.cast(x * 9, tf.int32), 1), tf.cumsum(x, 1, True, True))
    yield from tf.math.top_k(x, 2)
    yield from (tf.reduce_mean(x, axes), tf.expand_dims(x, axes[0]), tf.concat([x, x], axes[1]))


@case(normal_input(-3, 4), normal_input(2, -3, 4))
def products(a, b):
    yield from (tf.matmul(a, create_weights(4, 5)), tf.matmul(a, a, transpose_a=True))
    yield from (tf.matmul(a, a, transpose_b=True), tf.matmul(b, a, adjoint_b=True))
    yield from (
        tf.einsum("bik,jk->bji", b, a),
        raw.Einsum(inputs=[b, b], equation="...k,...k->..."),
    )


# ---- Windows


def list_window_outputs(layout, x):
    def expand_to_layout(height, width):
        return [1, height, width, 1] if layout == "NHWC" else [1, 1, height, width]

    for padding, strides in product(("SAME", "VALID"), ((1, 1), (2, 2), (1, 3))):
        yield tf.nn.conv2d(
            x, create_weights(3, 2, 3, 4), expand_to_layout(*strides), padding, layout
        )
        yield tf.nn.max_pool2d(
            x, expand_to_layout(3, 2), expand_to_layout(*strides), padding, layout
        )
        yield tf.nn.avg_pool2d(
            x, expand_to_layout(3, 2), expand_to_layout(*strides), padding, layout
        )
    for padding, stride in product(("SAME", "VALID"), (1, 2)):
        yield tf.nn.depthwise_conv2d(
            x, create_weights(3, 3, 3, stride), expand_to_layout(stride, stride), padding, layout
        )
    yield tf.nn.conv2d(x, create_weights(3, 3, 3, 2), 1, "SAME", layout, expand_to_layout(2, 1))
    yield tf.nn.conv2d(
        x,
        create_weights(3, 3, 3, 2),
        1,
        [[size - 1, 2 * size - 2] for size in expand_to_layout(2, 3)],
        layout,
    )
    yield tf.nn.bias_add(x, create_weights(3), layout)
    statistics = {
        "scale": create_weights(3),
        "offset": -create_weights(3),
        "mean": create_weights(3) / 2,
        "variance": create_weights(3) ** 2,
    }
    for op in (raw.FusedBatchNorm, raw.FusedBatchNormV2, raw.FusedBatchNormV3):
        yield op(x=x, **statistics, data_format=layout, is_training=False).y
    yield raw.FusedBatchNormV3(x=x, **statistics, data_format=layout).y


@case(normal_input(-1, -6, -7, 3))
def channels_last(x):
    yield from list_window_outputs("NHWC", x)


@case(normal_input(-1, 3, -6, -7))
def channels_first(x):
    yield from list_window_outputs("NCHW", x)


@case(normal_input(-1, 4, 6, 4), literal_input([5, 3], "int32"))
def images(x, size):
    yield tf.nn.local_response_normalization(x, 1, 2, 0.3, 0.75)
    yield tf.nn.local_response_normalization(x)
    for op, new_size in product((raw.ResizeBilinear, raw.ResizeNearestNeighbor), ([7, 9], size)):
        yield op(images=x, size=new_size)
        yield op(images=x, size=new_size, align_corners=True)
        yield op(images=x, size=new_size, half_pixel_centers=True)
    yield raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 2, 1], padding="SAME")
    yield tf.nn.convolution(x, create_weights(2, 2, 4, 2), padding="SAME", dilations=[2, 3])
    yield tf.nn.conv2d(x, create_weights(1, 2, 2, 4), 1, "SAME")
    for padding, height, width in (("SAME", 7, 12), ("VALID", 10, 13)):
        yield tf.nn.conv2d_transpose(
            x, create_weights(3, 3, 1, 4), [tf.shape(x)[0], height, width, 1], 2, padding
        )
    yield from (tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2))
    volume = x[..., None]
    yield tf.nn.conv3d(volume, create_weights(2, 3, 2, 1, 2), [1, 2, 2, 2, 1], "SAME")
    yield from (tf.nn.max_pool3d(volume, 2, 2, "SAME"), tf.nn.avg_pool3d(volume, 3, 2, "SAME"))


# ---- Movement


@case(normal_input(-2, -3, 4), literal_input([[3, 0], [1, 1]], "int32"))
def movement(x, indices):
    shape = tf.shape(x)
    yield from (shape, tf.size(x), raw.Rank(input=x), *tf.shape_n([x, x[0]], tf.int64))
    yield from (
        tf.reshape(x, [shape[0], -1]),
        tf.reshape(x, [-1, indices[0, 0]]),
        tf.transpose(x, [2, 0, 1]),
    )
    yield from (tf.expand_dims(x, -2), tf.squeeze(x[:, :, :1], [-1]), tf.squeeze(indices[:1]))
    yield from (
        tf.concat([x, -x], -2),
        tf.stack([x, -x], 2),
        tf.tile(x, [1, 2, 1]),
        tf.reverse(x, [0, 2]),
    )
    yield from (*tf.split(x, 2, -1), *tf.split(x, [1, -1], 1), *tf.unstack(x, axis=2)[1:3])
    for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        yield tf.pad(x, [[0, 1], [2, 0], [1, 3]], mode)
    yield from (
        tf.pad(x[0], indices, constant_values=7),
        tf.slice(x, [1, 0, indices[1, 0]], [1, -1, 2]),
    )
    yield from (
        raw.Gather(params=x, indices=[1, 0, 1]),
        tf.gather(x, indices, axis=2),
        tf.gather(x, indices, axis=2, batch_dims=1),
    )
    yield from (
        tf.gather_nd(x, indices % 2),
        tf.where(x > 1),
        tf.boolean_mask(x, x > 1),
        tf.one_hot(indices, 3, axis=1),
    )
    yield from (
        tf.fill(shape, 2.5),
        tf.zeros_like(x),
        tf.range(1, shape[1] * 3, 2),
        tf.broadcast_to(x[0, 0], shape),
    )
    yield from (
        tf.reverse_sequence(x, [2, 3], 1, 0),
        x + tf.constant([1.0, 2.0, 2.0, 2.0]) * tf.constant(3.0, shape=[4]),
    )


@case(normal_input(-3, 4, -5), literal_input(-2, "int32"))
def strided_slices(x, i):
    yield from (
        x[1],
        x[-1, ::2],
        x[:, 1:-1, ::-1],
        x[..., 2],
        x[None, 1:, ..., None],
        x[..., 3:0:-2, None, -1],
    )
    yield from (
        x[::-1, -1::-2],
        x[:, 3:1],
        x[-9:9, 9:-9:-1],
        x[1, None, ..., :2],
        x[i],
        x[:, i:, ::i],
        x[:i, i],
    )
    for masks in ((1, 2, 0, 0, 4), (0, 0, 2, 3, 0), (5, 6, 0, 4, 4), (0, 3, 1, 2, 0)):
        yield tf.strided_slice(x, [1, 2, 1], [3, 0, 2], [1, -1, 1], *masks)


# ---- Sets and arrays

CONDITION = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 1]], bool)
FIRST, SECOND = (
    np.arange(1, 10, dtype=np.int32).reshape(3, 3),
    np.arange(11, 20, dtype=np.int32).reshape(3, 3),
)
VARIABLES = [tf.Variable(each) for each in (CONDITION, FIRST, SECOND)]


def list_set_outputs(a, b):
    for result in (
        tf.sets.intersection(a, b),
        tf.sets.union(a, b),
        tf.sets.difference(a, b),
        tf.sets.difference(a, b, aminusb=False),
    ):
        yield from (result.indices, result.values, result.dense_shape)


@case(
    literal_input(CONDITION, "bool"),
    literal_input(FIRST, "int32", True),
    literal_input(SECOND, "int32", True),
)
def selected_sets(condition, x, y):
    yield from list_set_outputs(*(tf.expand_dims(v1.where(condition, x, y), 0) for _ in range(2)))


@case()
def selected_sets_of_variables():
    yield from selected_sets(*VARIABLES)


@case(integer_input(-2, 3, -6, high=7), integer_input(-2, 3, -4, high=7))
def random_sets(a, b):
    yield from list_set_outputs(a, b)
    yield tf.sparse.to_dense(tf.sets.union(a, b), -1)


@case(literal_input([2, 3], "int32"), literal_input([4, 5], "int32"), forms=(FROZEN, V1))
def growing_array(first, second):
    array = tf.TensorArray(tf.int32, 1, dynamic_size=True, clear_after_read=False)
    array = array.write(0, first).write(1, second)
    yield from (array.stack(), array.read(1), array.size(), array.gather([1, 0, 1]), array.concat())


@case(forms=(FROZEN, V1))
def growing_array_of_constants():
    yield from growing_array([2, 3], [4, 5])


@case(literal_input([[2, 3], [4, 5]], "int32", True), forms=ALL_FORMS)
def array_growing_in_a_loop(rows):
    for source in (rows, tf.constant([[2, 3], [4, 5]])):
        _, array = tf.while_loop(
            lambda i, _, source=source: i < tf.shape(source)[0],
            lambda i, array, source=source: (i + 1, array.write(i, source[i])),
            (0, tf.TensorArray(tf.int32, 1, dynamic_size=True)),
        )
        yield array.stack()


# ---- Control flow and functions


@tf.function
def halves(x):
    return tf.math.top_k(x, 2).indices, tf.split(x, 2, -1)[1]


@case(normal_input(-3, 4), literal_input(6, "int32"), forms=ALL_FORMS)
def control_flow(x, n):
    for condition in (n > 3, n > 9):
        yield tf.cond(condition, lambda: x + 1, lambda: x[:1] * 2)
        yield from tf.cond(
            condition, lambda: (tf.cond(n < 4, lambda: -x, lambda: x * x), 1), lambda: (x, 2)
        )

    def collatz(n, iteration_count):
        return tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), iteration_count + 1

    yield tf.while_loop(lambda n, _: n > 1, collatz, (n, 0))[1]
    yield tf.cond(
        n > 0, lambda: tf.while_loop(lambda i: i < n * n, lambda i: (i * 3,), (1,))[0], lambda: n
    )
    yield tf.while_loop(
        lambda x: tf.shape(x)[0] < n,
        lambda x: (tf.concat([x, -x], 0),),
        (x,),
        (tf.TensorShape([None, 4]),),
    )[0]
    yield tf.map_fn(lambda row: tf.map_fn(lambda element: element * tf.reduce_sum(row), row), x)
    yield tf.scan(
        lambda state, row: tf.tanh(tf.linalg.matvec(create_weights(4, 4), state) + row), x
    )
    yield from halves(x)


@case(normal_input(-4, 3), literal_input(2, "int32"), forms=ALL_FORMS)
def sizes_found_in_a_loop(x, n):
    yield tf.map_fn(lambda i: tf.slice(x, [i, 0], [2, 3]), tf.range(n), tf.float32)
    yield tf.map_fn(lambda i: x[i : i + n], tf.range(3), tf.float32)
    masks, shape = tf.zeros([3, 0], tf.bool), tf.TensorShape([3, None])
    yield tf.while_loop(
        lambda masks: tf.shape(masks)[1] < n * 3,
        lambda masks: (tf.concat([masks, tf.transpose(x) > 0], 1),),
        (masks,),
        (shape,),
    )[0]


# ---- Filters, patches, diagonals and segments


@case(normal_input(-2, -7, -9, 3))
def resampling(x):
    for size, (aligns, is_centred) in product(([3, 20], [1, 4]), ((0, 0), (1, 0), (0, 1))):
        settings = {"images": x, "size": size, "align_corners": bool(aligns)}
        yield raw.ResizeBicubic(**settings, half_pixel_centers=bool(is_centred))
        if not is_centred:
            yield raw.ResizeArea(**settings)


@case(normal_input(-2, -7, -9, 3), literal_input([0.4, 1.7], "float32"), is_fixture=False)
def scaled_and_translated_images(x, scale):
    kernels = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic"
    for kernel, antialias in product(kernels.split(), (False, True)):
        yield raw.ScaleAndTranslate(
            images=x,
            size=[4, 14],
            scale=scale,
            translation=[-0.3, 2.1],
            kernel_type=kernel,
            antialias=antialias,
        )


@case(normal_input(-2, -7, -6, 2))
def patches(x):
    for padding in ("SAME", "VALID"):
        window = {"strides": [1, 2, 1, 1], "padding": padding}
        yield tf.image.extract_patches(x, [1, 2, 3, 1], rates=[1, 3, 2, 1], **window)
        yield raw.Dilation2D(input=x, filter=create_weights(3, 2, 2), rates=[1, 1, 2, 1], **window)
        window["ksize"] = [1, 3, 2, 1]
        yield from raw.MaxPoolWithArgmax(
            input=tf.round(x), include_batch_in_index=padding == "SAME", **window
        )
        y = raw.MaxPool(input=x, **window)
        yield raw.MaxPoolGrad(orig_input=x, orig_output=y, grad=y + 3, **window)
    volume = tf.stack([x, -x, 2 * x], 2)
    yield tf.extract_volume_patches(volume, [1, 3, 2, 2, 1], [1, 2, 1, 3, 1], "SAME")


@case(normal_input(-2, 3, 4, 4), normal_input(-2, 2, 3, 4, 2))
def transposed_convolutions(x, volume):
    batch = tf.shape(x)[0]
    yield raw.Conv2DBackpropInput(
        input_sizes=[batch, 4, 8, 2],
        filter=create_weights(3, 3, 2, 4),
        out_backprop=x,
        strides=[1, 2, 2, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 1, 2, 2, 0, 0, 0],
    )
    yield raw.DepthwiseConv2dNativeBackpropInput(
        input_sizes=[batch, 6, 7, 2],
        filter=create_weights(3, 3, 2, 2),
        out_backprop=x,
        strides=[1, 2, 2, 1],
        padding="SAME",
    )
    yield tf.nn.conv3d_transpose(volume, create_weights(2, 3, 3, 3, 2), [batch, 4, 5, 8, 3], 2)


@case(normal_input(-2, -3, -4), literal_input(1, "int32"))
def diagonals(x, k):
    for lower, upper in ((-1, 0), (0, -1), (1, 2), (k, -k)):
        yield tf.linalg.band_part(x, lower, upper)
    yield tf.linalg.band_part(x > 0, 0, 0)
    for offset in (0, -1, k):
        diagonal = tf.linalg.diag_part(x, k=offset)
        yield from (diagonal, tf.linalg.set_diag(x, diagonal + 1, k=offset))
        yield tf.linalg.diag(diagonal, k=offset, padding_value=7)
    yield from (tf.linalg.diag(x, k=1, num_rows=6), raw.MatrixDiag(diagonal=x))
    yield from (tf.linalg.tensor_diag(x[0]), tf.linalg.tensor_diag_part(x[:, :, :3][0]))


@case(
    normal_input(-5, 3),
    literal_input([3, 0, -1, 3, 1], "int32", dynamic=True),
    literal_input([0, 0, 2, 2, 3], "int32", dynamic=True),
)
def segments(x, ids, sorted_ids):
    for name in ("Sum", "Prod", "Min", "Max"):
        unsorted = partial(getattr(raw, f"UnsortedSegment{name}"), segment_ids=ids, num_segments=5)
        values = unsorted(data=x)  # An empty segment's extreme value would hide other errors.
        yield from (values[:2], values[2], values[3], unsorted(data=sorted_ids))
        yield getattr(raw, f"Segment{name}")(data=x, segment_ids=sorted_ids)
    yield tf.math.segment_mean(x, sorted_ids)
    yield tf.sparse.segment_sum(x, ids + 1, sorted_ids, num_segments=6)
    yield tf.sparse.segment_sqrt_n(x, ids + 1, sorted_ids)
    yield raw.Bincount(arr=ids + 1, size=4, weights=x[:, 0])
    for is_binary in (False, True):
        rows = tf.stack([ids + 1, sorted_ids])
        yield tf.math.bincount(rows, maxlength=4, axis=-1, binary_output=is_binary)
    parts = tf.dynamic_partition(x, ids % 3, 3)
    yield from parts
    yield tf.dynamic_stitch(tf.dynamic_partition(tf.range(tf.size(ids)), ids % 3, 3), parts)
    yield from (*tf.unique_with_counts(ids), *v1.setdiff1d(ids, sorted_ids))
    yield from raw.UniqueV2(x=tf.gather(x, sorted_ids), axis=[0])
    yield raw.Bucketize(input=tf.round(x), boundaries=[-1, 0, 0, 0.5])
    yield tf.searchsorted(sorted_ids, ids)
    yield tf.searchsorted(tf.sort(tf.round(x)), tf.round(-x), side="right")


@case(normal_input(-3, 4, 2), literal_input([[2, 1], [0, 3], [2, 1]], "int32"), normal_input(3, 2))
def scatters(x, indices, updates):
    for name in ("Add", "Sub", "Min", "Max"):
        yield getattr(raw, f"TensorScatter{name}")(tensor=x, indices=indices, updates=updates)
    yield tf.tensor_scatter_nd_update(x, indices[:2], updates[:2])
    yield tf.scatter_nd(indices, updates, tf.shape(x))
    yield tf.math.invert_permutation(tf.argsort(updates[:, 0]))


@case(normal_input(-3, 4), integer_input(-3, 4, low=-9, high=40, dtype="int32"))
def guarded_arithmetic(x, n):
    zeros, y = tf.nn.relu(x), tf.math.log(x)
    yield from (raw.MulNoNan(x=y, y=zeros), tf.math.xdivy(zeros, x), tf.math.xlogy(zeros, x))
    yield from (raw.LeftShift(x=n, y=n), raw.RightShift(x=-99 * n, y=n), raw.Mod(x=n, y=-4))
    yield from (raw.TruncateDiv(x=n, y=-4), raw.TruncateDiv(x=x, y=0.3), raw.Rint(x=4 * x))
    yield from (tf.nn.l2_loss(x), *raw.SoftmaxCrossEntropyWithLogits(features=x, labels=zeros))
    yield raw.LinSpace(start=x[0, 0], stop=x[0, 1], num=tf.size(x))
    yield tf.broadcast_dynamic_shape(tf.shape(x), [5, 1, 1])
    yield from (tf.roll(x, [n[0, 0], -1], [0, -1]), tf.bitcast(x, tf.int32))
    yield tf.math.cumprod(x, 1, exclusive=True, reverse=True)
