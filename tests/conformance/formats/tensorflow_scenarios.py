"""TensorFlow's ops at the edges of their domains, and the inputs that they reject."""

import numpy as np

from tests.conformance.formats.tensorflow_case import (
    ALL_FORMS,
    FROZEN,
    STRUCTURED,
    UNPRUNED,
    V1,
    tf,
)
from tests.conformance.formats.tensorflow_scenario import (
    SCENARIOS,
    accept,
    declare,
    reject,
    scenario,
)

__all__ = ["SCENARIOS"]
raw = tf.raw_ops
FLOAT, INTEGER = declare("float32"), declare("int32")
FLOATS, INTEGERS = declare("float32", None), declare("int32", None)
MATRIX = np.arange(6).reshape(2, 3)
OUT_OF_RANGE = "out of range"


# ---- Arithmetic


@scenario([FLOATS], accept([-3, 0, 1e-6, 0.5, 4.25, 6, 9]))
def tails(x):
    for dtype in (tf.float32, tf.float64):
        y = tf.cast(x, dtype)
        yield from (tf.math.erfc(y), tf.nn.gelu(-y), tf.nn.softplus(-9 * y), tf.math.expm1(y))
    yield from (tf.math.log(0.5 * tf.math.erfc(x[4:] / 2**0.5)), tf.math.log1p(x * x))


@scenario([FLOATS, FLOAT, FLOAT], accept([0, 2, 5], 3, 1), accept([0, 2, 5], 1, 3))
def clip(x, low, high):
    yield raw.ClipByValue(t=x, clip_value_min=low, clip_value_max=high)
    yield raw.ClipByValue(t=x, clip_value_min=low + 0 * x, clip_value_max=high + 0 * x)


@scenario(
    [FLOAT, FLOAT, FLOAT],
    accept(0, 1, 0.01),
    accept(-1, 1.1, 0.1),
    accept(0.9, -0.9, -0.3),
    accept(2, 2, -1),
    reject("sign of limit - start", 3, 1, 1),
    reject("delta must not be 0", 1, 3, 0),
)
def floating_ranges(start, limit, delta):
    yield from (tf.range(0.0, 1.0, 0.01), tf.range(start, limit, delta))
    for dtype in (tf.float16, tf.float64):
        start, limit, delta = (tf.cast(each, dtype) for each in (start, limit, delta))
        yield raw.Range(start=start, limit=limit, delta=delta)


@scenario([FLOATS], accept([7, 8, 9]), accept([7]), reject("must not be above limit", []))
def integer_range(x):
    yield tf.range(1, tf.shape(x)[0])


@scenario(
    [INTEGERS, INTEGER, INTEGER],
    accept([-7, 7], 2, 3),
    accept([], 0, -1),
    reject("division by zero", [-7, 7], 0, 3),
    reject("must not be negative", [-7, 7], 2, -1),
)
def integer_domains(x, divisor, exponent):
    yield from (x // divisor, x % divisor, raw.Div(x=x, y=divisor), x**exponent)


@scenario([declare("int64", None)], accept([2**60 + 1, 2**60 + 5]), accept([-7, 2]), accept([]))
def integer_mean(x):
    yield from (tf.reduce_mean(x), tf.reduce_mean(tf.cast(x, tf.int32)))


@scenario([declare("int32", 2), declare("int32", 3)], accept([1, 2], [1, 2, 3]))
def incompatible_comparison(x, y):
    yield raw.Equal(x=x, y=y, incompatible_shape_error=False)
    yield raw.NotEqual(x=x, y=y, incompatible_shape_error=False)


# ---- Indices


@scenario(
    [declare("float32", None, 3), INTEGERS, declare("int64", 2, 1), declare("int32", None, 2)],
    accept(MATRIX, [2, 0], [[1], [2]], [[1, 2]]),
    reject(OUT_OF_RANGE, MATRIX, [-1], [[1], [2]], [[1, 2]]),
    reject(OUT_OF_RANGE, MATRIX, [3], [[1], [2]], [[1, 2]]),
    reject(OUT_OF_RANGE, MATRIX, [0], [[1], [-1]], [[1, 2]]),
    reject(OUT_OF_RANGE, MATRIX, [0], [[1], [2]], [[1, -1]]),
    reject(OUT_OF_RANGE, MATRIX, [0], [[1], [2]], [[0, 3]]),
)
def gathers(x, columns, batched, tuples):
    yield tf.gather(x, columns, axis=1)
    yield from (tf.gather(x, batched, batch_dims=1), tf.gather_nd(x, tuples))


@scenario([INTEGER], accept(0), reject(OUT_OF_RANGE, 1))
def constant_negative_index(x):
    yield tf.cond(x > 0, lambda: tf.gather(tf.stack([x, x]), [-1]), lambda: x[None])


@scenario(
    [declare("float32", None, 3), declare("int32", None, 2)],
    accept(MATRIX + 1, [[1, 2], [-1, 0], [0, 3], [2, 1], [0, 0]]),
)
def ignored_indices(x, tuples):
    for indices in (tuples, tuples[:, :1], tf.cast(tuples[1], tf.int64)):
        yield raw.GatherNd(params=x, indices=indices, bad_indices_policy="IGNORE")


@scenario(
    [INTEGER, INTEGER, INTEGERS],
    accept(1, 1, [1, 0]),
    reject(OUT_OF_RANGE, -1, 1, [1, 0]),
    reject(OUT_OF_RANGE, 1, -1, [1, 0]),
    reject(OUT_OF_RANGE, 1, 1, [-1, 0]),
)
def list_indices(read_index, write_index, indices):
    array = tf.TensorArray(tf.float32, 2).unstack([3.0, 4.0]).write(write_index, 5.0)
    yield from (array.read(read_index), array.gather(indices))


@scenario(
    [declare("int32", 2, 2), declare("int32", 2)],
    accept([[0, 2], [1, 0]], [0, 3]),
    reject(OUT_OF_RANGE, [[0, -1], [1, 0]], [0, 3]),
    reject("must be sorted", [[1, 0], [0, 2]], [0, 3]),
    reject("must be sorted", [[1, 0], [1, 0]], [0, 3]),
    reject("seq_lengths", [[0, 2], [1, 0]], [-1, 3]),
    reject("seq_lengths", [[0, 2], [1, 0]], [0, 4]),
)
def scatter_and_reverse(indices, lengths):
    dense = raw.SparseToDense(
        sparse_indices=indices, output_shape=[2, 3], sparse_values=[5, 6], default_value=0
    )
    yield tf.reverse_sequence(dense, lengths, 1, 0)


# ---- Images


@scenario([declare("float32", 1, None, 2, 1)], accept(np.arange(4).reshape(1, 2, 2, 1)))
def nearest_rounding(x):
    yield raw.ResizeNearestNeighbor(images=x, size=[tf.shape(x)[1] * 41, 1])
    yield raw.ResizeNearestNeighbor(images=x, size=[1, 83], align_corners=True)
    yield raw.ResizeNearestNeighbor(images=tf.cast(x, tf.float64), size=[82, 1])


@scenario(
    [declare("float32", None, None, 3, 2)],
    accept(np.ones((1, 0, 3, 2))),
    accept(np.ones((1, 2, 3, 2))),
    accept(np.ones((2, 1, 3, 2))),
)
def empty_windows(x):
    yield tf.nn.max_pool2d(x, 3, 2, "SAME")
    yield tf.nn.avg_pool2d(x, 2, 2, "VALID")
    yield raw.LRN(input=x[..., :0], depth_radius=1)


@scenario([declare("float32", None, None)], accept(np.ones((0, 3))), accept(MATRIX))
def empty_cumsum(x):
    yield tf.cumsum(x, 1)


# ---- Sizes that arrive at run time


@scenario(
    [declare("float32", None, 3), declare("int32", 2)],
    accept(MATRIX, [-1, 2]),
    accept(MATRIX[:0], [0, -1]),
    accept(MATRIX[:0], [-1, 7]),
    accept(MATRIX[:0], [5, 0]),
    reject("Reshape", MATRIX, [0, 3]),
    reject("Reshape", MATRIX, [-2, 3]),
)
def reshape(x, shape):
    yield from (tf.reshape(x, shape), tf.reshape(x[:0], [0, -1]))


@scenario(
    [declare("float32", None, None, 4)],
    accept(np.ones((0, 3, 4))),
    accept(np.ones((2, 3, 4))),
    accept(np.ones((0, 0, 4))),
)
def reshape_of_an_empty_batch(x):
    batch, length = tf.shape(x)[0], tf.shape(x)[1]
    yield from (tf.reshape(x, [batch, -1, 2]), tf.reshape(x, [batch * length, -1]))


@scenario(
    [declare("float32", None, None, 4)], accept(np.ones((0, 3, 4))), accept(np.ones((2, 3, 4)))
)
def reshape_beside_weights(x):
    yield tf.reshape(x, [tf.shape(x)[0], -1, 2]) * [2.0, 3.0]
    yield tf.reshape(x[:, :2], [tf.shape(x)[0], -1, 8]) * np.arange(8, dtype=np.float32)


@scenario(
    [FLOATS, declare("int32", 2), INTEGER, INTEGER, INTEGER],
    accept([1, 2, 3], [-1, 1], -1, 1, 2),
    accept([1, 2, 3], [3, -1], 0, 0, 0),
    reject("size must be -1 or more", [1, 2, 3], [1, 2], -2, 1, 2),
    reject("must not be negative", [1, 2, 3], [1, 2], 1, -1, 2),
    reject("to mirror", [1, 2, 3], [1, 2], 1, 1, 3),
)
def splits_and_paddings(x, sizes, size, padding, reflection):
    yield from (*tf.split(x, sizes), tf.slice(x, [1], [size]), tf.pad(x, [[padding, 0]]))
    yield tf.pad(x, [[0, reflection]], "REFLECT")


# ---- Conditions and assertions


@scenario([INTEGERS], accept([0]), accept([]), accept([1, 0]), forms=(UNPRUNED,))
def tensor_conditions(x):
    def trace(function, *specs):
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    branches = {
        "then_branch": trace(lambda: tf.constant(1)),
        "else_branch": trace(lambda: tf.constant(2)),
    }
    for condition in (x, x > 0, tf.reduce_sum(x)):
        yield raw.If(cond=condition, input=[], Tout=[tf.int32], **branches)[0]
    yield raw.While(
        input=[x, 0],
        cond=trace(lambda rest, _: rest * 0, INTEGERS, INTEGER),
        body=trace(lambda rest, count: (rest[1:], count + 1), INTEGERS, INTEGER),
    )[1]


def guard_value(x, condition, message):
    with tf.control_dependencies([tf.Assert(condition, [message, x])]):
        return tf.identity(x)


@scenario(
    [INTEGER],
    accept(0),
    reject('"at the top ..."', 1),
    reject("in a function", 2),
    reject("in a branch", 3),
    accept(4),
    reject("in a loop", 5),
    accept(-1),
    forms=ALL_FORMS,
)
def assertions(x):
    x = guard_value(x, tf.not_equal(x, 1), "at the top")
    x = tf.function(lambda x: guard_value(x, tf.not_equal(x, 2), "in a function"))(x)
    yield tf.cond(tf.equal(x, 3), lambda: guard_value(x, False, "in a branch"), lambda: x)
    yield tf.while_loop(lambda i: i < x, lambda i: [guard_value(i, i < 4, "in a loop") + 1], [0])[0]


@scenario(
    [INTEGER],
    accept(0),
    reject("in a function", 2),
    reject("in a branch", 3),
    accept(4),
    reject("in a loop", 5),
    forms=(FROZEN, STRUCTURED),
)
def assertions_without_consumers(x):
    """No value depends on these: tf.function makes them control outputs."""

    @tf.function(autograph=False)
    def check_in_function(x):
        tf.debugging.assert_none_equal(x, 2, message="in a function")

    def check_in_branch():
        tf.debugging.assert_greater(x, 3, "in a branch")

    def check_in_loop(i):
        tf.debugging.assert_less(i, 4, "in a loop")
        return [i + 1]

    check_in_function(x)
    tf.cond(x > 2, check_in_branch, lambda: None)
    tf.while_loop(lambda i: i < x, check_in_loop, [0])
    yield x + 1


@scenario([INTEGER], accept(1), forms=(UNPRUNED,))
def unreachable_assertion(x):
    tf.Assert(x < 0, ["never run"]).mark_used()
    yield x + 1


@scenario(
    [declare("float32", None, None)],
    accept([[1, 2, 3]]),
    accept(np.zeros((0, 3))),
    reject('NaN or infinite values: "logits"', [[1, np.nan, 3]]),
    reject("NaN or infinite", [[1, 2, -np.inf]]),
    reject("axis 1 of the input must have size 3 (2 against 3)", [[1, 2]]),
)
def numerics_and_shapes(x):
    yield tf.ensure_shape(tf.debugging.check_numerics(x, "logits"), [None, 3]) * 2


# ---- Ranks, bands and ids


@scenario(
    [declare("float32", None, 1, None)],
    accept(MATRIX[:, None]),
    accept(MATRIX[:1, None]),
    accept(MATRIX[:1, None, :1]),
    forms=(FROZEN, STRUCTURED),
)
def squeeze_of_dynamic_sizes(x):
    y = tf.squeeze(x)
    yield from (y + 1, tf.reshape(y, [-1]))
    yield tf.while_loop(lambda z: z < 40, lambda z: [2 * z + 1], [tf.reduce_sum(y)])[0]


@scenario(
    [declare("float32", None, None), INTEGER, INTEGERS],
    accept(MATRIX, 1, [1, 1]),
    accept(np.zeros((0, 3)), 0, []),
    reject("num_lower must not exceed", MATRIX, 3, [0, 1]),
    reject("segment_ids must be sorted", MATRIX, 0, [1, 0]),
    reject(OUT_OF_RANGE, MATRIX, 0, [0, 3]),
)
def bands_and_segments(x, lower, ids):
    yield from (tf.linalg.band_part(x, lower, 0), tf.math.segment_max(x, ids))
    yield tf.math.unsorted_segment_sum(x, ids, 3)


@scenario(
    [declare("float32", None, 3), tf.TensorSpec(None, tf.float32), tf.TensorSpec(None, tf.bool)],
    accept(MATRIX, 1, True),
    accept(MATRIX, 0.5, False),
    forms=(V1,),
)
def unranked_scalars(x, keep_probability, is_training):
    hidden = tf.identity(x * x, "hidden")
    kept = tf.random.uniform(tf.shape(hidden)) >= 1 - keep_probability
    yield tf.cond(
        is_training, lambda: tf.where(kept, hidden, 0) / keep_probability, lambda: -hidden
    )


# ---- Arrays whose elements differ in size


def create_ragged_array(size, grows):
    return tf.TensorArray(tf.float32, size, grows, clear_after_read=False, infer_shape=False)


def select_rows(x, threshold):
    return tf.boolean_mask(x, x > tf.cast(threshold, tf.float32))[:, None] * [1, 2]


@scenario(
    [FLOATS, INTEGER],
    accept([3, 0.5, 1.5, 2.5], 3),
    accept([0.5], 2),
    accept([], 2),
    accept([7, 8], 1),
    reject(OUT_OF_RANGE, [7, 8], 0),
    forms=ALL_FORMS,
)
def ragged_arrays(x, count):
    def write_rows(i, array):
        return i + 1, array.write(i, select_rows(x, i))

    for size, grows in ((0, True), (count, False)):
        initial = create_ragged_array(size, grows)
        _, array = tf.while_loop(lambda i, _: i < count, write_rows, [0, initial])
        yield from (array.concat(), array.read(count - 1), array.size())


@scenario(
    [FLOATS, FLOATS],
    accept([1, 2, 3], [4, 5, 6]),
    reject("differ along axis 1", [1, 2, 3], [4]),
    accept([1], [2]),
    forms=(FROZEN, V1),
)
def ragged_array_widths(x, y):
    array = create_ragged_array(2, grows=False)
    yield array.write(1, tf.stack([x, -x])).write(0, y[None]).concat()


@scenario([FLOATS, INTEGER], accept([3, 0.5, 1.5, 2.5], 4), accept([0.5], 1), forms=(STRUCTURED,))
def ragged_list_in_a_branch(x, count):
    def push_rows(handle, i):
        return raw.TensorListPushBack(input_handle=handle, tensor=select_rows(x, i))

    def push_even_rows(i, handle):
        return i + 1, tf.cond(i % 2 == 0, lambda: push_rows(handle, i), lambda: handle)

    types = {"element_shape": [-1, 2], "element_dtype": tf.float32}
    initial = push_rows(raw.EmptyTensorList(max_num_elements=-1, **types), 1)
    _, handle = tf.while_loop(lambda i, _: i < count, push_even_rows, [0, initial])
    yield from raw.TensorListConcatV2(
        input_handle=handle, leading_dims=tf.zeros(0, tf.int64), **types
    )


@scenario(
    [declare(tf.int32, None), FLOATS],
    accept([0, 2, 2], []),
    accept([0, 2, 2], [0.5, 1, 2]),
    reject("same number of elements", [0, 2, 2], [0.5, 1]),
    accept([], []),
)
def bincount_optional_weights(values, weights):
    yield raw.Bincount(arr=values, size=3, weights=weights)


@scenario([FLOATS], accept([]), accept([3]), accept([3, 1]))
def rfft_dynamic_length(x):
    yield tf.math.real(raw.RFFT(input=x, fft_length=tf.shape(x)))


@scenario([FLOATS], *(accept([-1, high]) for high in (1, 1.55, 2.3, 3.7, 6.1)))
def quantized_sum_zero_points(bounds):
    x = tf.constant(np.array([[0, 90, 255]]), tf.quint8)
    bias = tf.constant(np.array([7, 128, 201]), tf.quint8)
    low, high = bounds[0], bounds[1]
    ranges = {"min_input": low, "max_input": high, "min_bias": low, "max_bias": high}
    biased = raw.QuantizedBiasAdd(input=x, bias=bias, out_type=tf.qint32, **ranges)
    added = raw.QuantizedAdd(x=x, y=bias, min_x=low, max_x=high, min_y=low, max_y=high)
    yield from (tf.bitcast(result[0], tf.int32) for result in (biased, added))
