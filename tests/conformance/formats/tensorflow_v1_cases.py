"""TensorFlow 1's graphs: its old ops, and what its optimisers leave."""

from functools import partial
from importlib import import_module

from tests.conformance.cases import literal_input, normal_input, uniform_input
from tests.conformance.formats.tensorflow_case import (
    ALL_FORMS,
    FOR_INFERENCE,
    GRAPPLER,
    V1,
    case,
    create_weights,
    tf,
    v1,
)

raw = tf.raw_ops
# Unlike tf.raw_ops, these take positional arguments.
array_ops, math_ops, nn_ops = (
    import_module(f"tensorflow.python.ops.gen_{name}_ops") for name in ("array", "math", "nn")
)


def normalize_batch(x, is_training=False):
    scale, offset, mean, variance = create_weights(4, x.shape[-1])
    return v1.nn.fused_batch_norm(
        x,
        scale,
        offset,
        mean,
        variance**2 + 1,
        is_training=is_training,
        exponential_avg_factor=0.25,
    )


def convolve(x, channel_count=4):
    return tf.nn.conv2d(x, create_weights(3, 3, x.shape[-1], channel_count), 1, "SAME")


# ---- Old ops


@case(normal_input(-2, 4, 6, 3), forms=(V1,))
def deprecated_ops(x):
    old_graph = v1.GraphDef()
    old_graph.versions.producer = 6
    tf.import_graph_def(old_graph)  # Later versions refuse these ops.
    mean, variance, beta, gamma = create_weights(4, 3)
    for is_scaled in (False, True):
        yield raw.BatchNormWithGlobalNormalization(
            t=x,
            m=mean,
            v=variance**2,
            beta=beta,
            gamma=gamma,
            variance_epsilon=0.1,
            scale_after_normalization=is_scaled,
        )
    yield raw.Inv(x=x)
    yield raw.Reverse(tensor=x, dims=[False, True, False, True])
    blocks = raw.SpaceToBatch(input=x, paddings=[[1, 1], [0, 2]], block_size=2)
    yield from (blocks, raw.BatchToSpace(input=blocks, crops=[[0, 1], [2, 0]], block_size=2))
    # TensorFlow 1's tensordot computes its permutation like this.
    free_axes, _ = v1.setdiff1d(tf.range(raw.Rank(input=x)), [1])
    yield tf.transpose(x, tf.concat([free_axes, [1]], 0))
    yield from (*normalize_batch(x), *normalize_batch(x, is_training=True))


@case(normal_input(-5, -2, 3), normal_input(-2, 4), literal_input(3), forms=(V1,))
def block_cells(x, state, length):
    wci, wcf, wco = create_weights(3, 4)
    lstm = {"cs_prev": 2 * state, "h_prev": state, "wci": wci, "wcf": wcf, "wco": wco}
    lstm |= {"w": create_weights(7, 16), "b": create_weights(16)}
    yield from raw.LSTMBlockCell(x=x[0], **lstm, use_peephole=True, cell_clip=0.8)
    yield raw.BlockLSTM(seq_len_max=length, x=x, **lstm, use_peephole=True, forget_bias=0.5).h
    yield from raw.BlockLSTMV2(seq_len_max=tf.shape(x, tf.int64)[0], x=x, **lstm)
    gru = {"w_ru": (7, 8), "w_c": (7, 4), "b_ru": (8,), "b_c": (4,)}
    weights = {name: create_weights(*shape) for name, shape in gru.items()}
    yield from raw.GRUBlockCell(x=x[0], h_prev=state, **weights)


# ---- Fused ops


@case(
    normal_input(-2, -5, -6, 3),
    uniform_input(-2, 5, low=0.5, high=2),
    forms=(GRAPPLER,),
    op_types="_FusedConv2D _FusedMatMul _FusedDepthwiseConv2dNative _UnaryOpsComposition",
)
def fused_by_grappler(images, rows):
    activations = (tf.nn.relu, tf.nn.relu6, tf.nn.elu, partial(tf.nn.leaky_relu, alpha=0.3))
    for width, activate in enumerate(activations, 2):
        yield activate(tf.nn.bias_add(convolve(images, width), create_weights(width)))
    for width, activate in enumerate((*activations, tf.tanh, tf.sigmoid, tf.nn.gelu), 2):
        yield activate(tf.nn.bias_add(rows @ create_weights(5, width), create_weights(width)))
    yield tf.nn.relu(normalize_batch(convolve(images, 6))[0])
    yield tf.nn.relu(tf.nn.bias_add(convolve(-images, 3), create_weights(3)) + images)
    depthwise = tf.nn.depthwise_conv2d(images, create_weights(3, 3, 3, 2), [1, 2, 2, 1], "SAME")
    yield tf.nn.relu6(tf.nn.bias_add(depthwise, create_weights(6)))
    yield from (tf.sin(tf.sqrt(tf.exp(rows))), rows * tf.sigmoid(rows))
    yield tf.nn.relu(normalize_batch(tf.tile(images, [1, 1, 1, 4]))[0])
    yield rows * tf.tanh(tf.nn.softplus(rows))


@case(
    normal_input(-1, -5, -6, 3),  # TensorFlow's kernel is wrong for the second image of a batch.
    forms=(FOR_INFERENCE,),
    op_types="FusedResizeAndPadConv2D FusedPadConv2D",
)
def fused_for_inference(x):
    paddings = [[0, 0], [1, 2], [2, 0], [0, 0]]
    yield convolve(v1.image.resize_bilinear(x, [9, 8]))
    yield convolve(tf.pad(v1.image.resize_bilinear(x, [4, 11], True), paddings, "SYMMETRIC"))
    yield convolve(tf.pad(x, paddings, "REFLECT"))
    yield normalize_batch(convolve(x))[0]


# ---- Branches


def apply_phased_layers(x, is_training):
    """Each layer has its own branch on the same predicate."""
    for width in (2, 3):
        x = convolve(x, width)
        x = tf.cond(
            is_training,
            lambda x=x: normalize_batch(x, is_training=True)[0],
            lambda x=x: normalize_batch(x)[0],
        )
        x *= tf.cond(is_training, lambda: 0.5, lambda: 1.0)
    return x


@case(normal_input(-2, 4, 4, 3), literal_input([True, False], "bool"), forms=(V1, GRAPPLER))
def learning_phases(x, phases):
    for phase in (phases[0], phases[1], tf.constant(True), tf.constant(False)):
        yield apply_phased_layers(x, phase)


@case(normal_input(-2, 3), forms=(V1,))
def dead_sides(x):
    def switch(value, predicate):
        return raw.Switch(data=value, pred=tf.constant(predicate))

    # Constant folding gives each Switch its own copy of the predicate, and may remove a Merge.
    (a_false, a_true), (b_false, b_true) = switch(x, False), switch(x + 1, False)
    yield raw.Merge(inputs=[a_false * b_false, tf.math.lgamma(a_true) + b_true]).output
    yield tf.tanh(switch(x, True).output_true)
    yield raw.Merge(inputs=[switch(x, True).output_false, -x, a_true]).output
    yield raw.Merge(inputs=[tf.exp(x)]).output
    loop = partial(tf.while_loop, lambda y: tf.reduce_sum(y) < 50, lambda y: y * y + 1, [x])
    for is_taken in (False, True):
        yield tf.cond(v1.placeholder_with_default(is_taken, []), lambda: loop()[0], lambda: x - 1)


@case(normal_input(-2, 3), literal_input([0, 1, 2, 3, 4, 9, -1], "int32"), forms=ALL_FORMS)
def switch_cases(x, indices):
    branches = [lambda: x + 1, lambda: x * x, lambda: x[:1], lambda: -x, lambda: tf.tanh(x)]
    for i in range(7):
        yield tf.switch_case(indices[i], branches)
    yield tf.switch_case(tf.constant(1), branches[:2], default=branches[2])
    yield tf.switch_case(indices[3], branches[:1])


# ---- 8-bit layers, as the graph transform quantize_nodes writes them


def quantize(x):
    """Returns the integers, the minimum and the maximum."""
    return raw.QuantizeV2(
        input=x,
        min_range=tf.reduce_min(x),
        max_range=tf.reduce_max(x),
        T=tf.quint8,
        mode="MIN_FIRST",
        narrow_range=True,  # This mode ignores it, but oneDNN's kernel is then not substituted.
    )


def pair_operands(a, b):
    return a[0], b[0], *a[1:], *b[1:]


def narrow(x):
    return math_ops.requantize(*x, *math_ops.requantization_range(*x), tf.quint8)


@case(normal_input(-2, -9, -8, 3), forms=(V1,))
def quantized_layers(x):
    def quantize_weights(*shape):
        return quantize(tf.constant(create_weights(*shape)))

    blocks = v1.image.resize_nearest_neighbor(x[:, :2, :2], [6, 6])
    x, window = quantize(x), {"strides": [1, 2, 2, 1], "padding": "SAME"}
    y = narrow(nn_ops.quantized_conv2d(*pair_operands(x, quantize_weights(3, 3, 3, 4)), **window))
    biased = narrow(nn_ops.quantized_bias_add(*pair_operands(y, quantize_weights(4)), tf.qint32))
    rows = array_ops.quantized_reshape(y[0], [-1, 4], *y[1:])
    products = math_ops.quantized_mat_mul(*pair_operands(rows, quantize_weights(4, 2)))
    for result in (
        y,
        biased,
        math_ops.quantize_down_and_shrink_range(*products, tf.quint8),
        narrow(math_ops.quantized_mul(*pair_operands(y, quantize_weights(4)))),
        narrow(math_ops.quantized_add(*pair_operands(y, biased))),
        nn_ops.quantized_relu(*y),
        nn_ops.quantized_relu6(*y),
        nn_ops.quantized_max_pool(*y, [1, 2, 2, 1], **window),
        # oneDNN's kernel rounds the mean, and TensorFlow's truncates it, so each is a whole number.
        nn_ops.quantized_avg_pool(*quantize(blocks), [1, 3, 3, 1], [1, 3, 3, 1], "VALID"),
        array_ops.quantized_concat(3, *map(list, zip(y, biased, strict=True))),
    ):
        yield raw.Dequantize(
            input=result[0], min_range=result[1], max_range=result[2], mode="MIN_FIRST"
        )
