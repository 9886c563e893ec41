"""More families of cases for tensorflow_empty.py, which defines the notation of their inputs."""

import inspect
from functools import partial

import numpy as np

from tests.conformance.formats.tensorflow_case import tf, v1

raw = tf.raw_ops
REPLACEMENT_ATTRIBUTE = "_replacement"
WINDOW_2D = {"strides": [1, 2, 2, 1], "padding": "SAME"}
WINDOW_3D = {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}
POOL_2D = {"ksize": [1, 2, 2, 1], **WINDOW_2D}
REAL_RANGE = (-1.0, 1.55)
"""The range of every quint8 operand, whose step is 0.01."""


def call_each(names, **arguments):
    return [getattr(raw, name)(**arguments) for name in names.split()]


def call_positionally(names, *operands, **attributes):
    """For ops whose operands have the same order but different names."""
    results = []
    for name in names.split():
        function = getattr(raw, name)
        arguments = inspect.signature(function).bind_partial(*operands).arguments
        results.append(function(**arguments, **attributes))
    return results


def bind_ops(names, *trailing_operands, **attributes):
    """Returns a case's function, whose inputs are the leading operands of each op in `names`."""
    return lambda *inputs: call_positionally(names, *inputs, *trailing_operands, **attributes)


def create_weights(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def list_math_cases():
    yield "fab", bind_ops("Inv Rint L2Loss")
    yield "fab fb", bind_ops("Mod MulNoNan Xdivy Xlogy")
    yield "iab ib", lambda x, y: call_each("LeftShift RightShift TruncateDiv Mod", x=x, y=y + 1)
    yield "fab", lambda x: raw.AccumulateNV2(inputs=[x, x], shape=x.shape)
    yield "fab", bind_ops("Cumprod", 1)
    yield "fab", bind_ops("Bitcast", tf.int32)
    yield "fa", lambda x: raw.LinSpace(start=0.0, stop=1.0, num=tf.size(x))
    yield "fab fb", lambda x, y: raw.BroadcastArgs(s0=tf.shape(x), s1=tf.shape(y))
    yield "fab fab", bind_ops("SoftmaxCrossEntropyWithLogits")


def list_signal_cases():
    def split_parts(tensors):
        return [call_each("Real Imag", input=z) for z in tensors]

    yield "fab fab", lambda x, y: call_each("Real Imag Angle", input=tf.complex(x, y))
    yield "fab fab", lambda x, y: split_parts(call_each("FFT IFFT", input=tf.complex(x, y)))
    yield "fab", lambda x: split_parts([raw.RFFT(input=x, fft_length=tf.shape(x)[1:])])
    # TensorFlow returns uninitialized memory if B is 0.
    yield "faB", lambda x: split_parts([raw.RFFT(input=x, fft_length=[4])])
    yield "faB faB", lambda x, y: raw.IRFFT(input=tf.complex(x, y), fft_length=[6])
    # TensorFlow aborts if B is 0.
    yield "faB faB", lambda x, y: tf.signal.irfft(tf.complex(x, y))


def list_segment_cases():
    unsorted = "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax"
    ordered = "SegmentSum SegmentProd SegmentMin SegmentMax SegmentMean"
    sparse = "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN"
    counted = " ".join(f"{name}WithNumSegments" for name in sparse.split())
    yield "fab ia fc", lambda x, i, y: call_positionally(unsorted, x, i - 1, tf.size(y))
    yield "fab ia", lambda x, i: call_positionally(ordered, x, tf.cumsum(i))
    yield "fab ic", lambda x, i: call_positionally(sparse, x, i, tf.cumsum(i))
    yield "fab ic", lambda x, i: call_positionally(counted, x, i, tf.cumsum(i), 13)
    yield "ia fa fb", lambda i, x, y: raw.Bincount(arr=i, size=tf.size(y), weights=x)
    yield "ia fb", lambda i, x: raw.Bincount(arr=i, size=3, weights=x)
    yield "iab fcb", lambda i, x: raw.DenseBincount(input=i, size=3, weights=x)
    yield "iab fab fc", lambda i, x, y: raw.DenseBincount(input=i, size=tf.size(y), weights=x)
    yield "fabc iab", bind_ops("DynamicPartition", 4)
    yield (
        "fab fcb",
        lambda x, y: call_each(
            "DynamicStitch ParallelDynamicStitch",
            indices=[tf.range(tf.shape(x)[0]) + tf.shape(y)[0], tf.range(tf.shape(y)[0])],
            data=[x, y],
        ),
    )


def list_search_cases():
    yield "ia ib", bind_ops("ListDiff")
    yield "ia", bind_ops("Unique UniqueWithCounts")
    yield "iab", bind_ops("UniqueV2 UniqueWithCountsV2", [0])
    yield "fab fac", lambda x, y: call_positionally("LowerBound UpperBound", tf.cumsum(x, 1), y)
    yield "fab", bind_ops("Bucketize", [0.3, 0.6])
    for k in (0, 2):  # TopK was removed in version 7 of GraphDef.
        yield "fab", lambda x, k=k: mark_replacement(tf.math.top_k(x, k).values, "TopK", [x], k=k)


def list_movement_cases():
    scatters = " ".join(f"TensorScatter{name}" for name in ("Add", "Sub", "Min", "Max", "Update"))
    yield "fab ic1 fcb", bind_ops(scatters)
    yield "fab ic1 fcb", lambda x, i, y: raw.ScatterNd(indices=i, updates=y, shape=tf.shape(x))
    yield "fa", lambda x: raw.InvertPermutation(x=tf.range(tf.size(x))[::-1])
    yield "fab", bind_ops("Reverse", [True, False])
    yield "fab", bind_ops("Roll", [1, -5], [0, 1])
    yield "fnhwc", bind_ops("SpaceToBatch", [[0, 0], [1, 1]], 2)
    yield "fnhwc", bind_ops("BatchToSpace", [[0, 0], [0, 0]], 2)
    yield "fab", bind_ops("Diag")
    yield "faa", bind_ops("DiagPart")
    yield "fabc", bind_ops("MatrixBandPart", 0, -1)
    yield "fabc", bind_ops("MatrixDiag MatrixDiagPart")
    yield "fab", bind_ops("MatrixDiagV2 MatrixDiagV3", 1, -1, -1, 7.0)
    yield "fabc", bind_ops("MatrixDiagPartV2 MatrixDiagPartV3", 0, 7.0)
    yield "fabc", bind_ops("MatrixDiagPartV2 MatrixDiagPartV3", 1, 7.0)
    yield "fabb fab", bind_ops("MatrixSetDiag")
    yield "fabb fab", bind_ops("MatrixSetDiagV2 MatrixSetDiagV3", 0)


def list_image_cases():
    def transpose_convolution(name, version, window, x, w):
        (y,) = call_positionally(name, x, w, **window)
        return call_positionally(f"{name}BackpropInput{version}", tf.shape(x), w, y, **window)

    def pool_and_unpool(x):
        y = raw.MaxPool(input=x, **POOL_2D)
        return raw.MaxPoolGrad(orig_input=x, orig_output=y, grad=y, **POOL_2D)

    yield "fnhw2 f2223", partial(transpose_convolution, "DepthwiseConv2dNative", "", WINDOW_2D)
    yield "fnd2wc f221ck", partial(transpose_convolution, "Conv3D", "V2", WINDOW_3D)
    yield "fnhwc", pool_and_unpool
    yield "fnhwc", bind_ops("MaxPoolWithArgmax", **POOL_2D)
    yield "fnhwc f22c", bind_ops("Dilation2D", rates=[1] * 4, **WINDOW_2D)
    yield "fnhwc", bind_ops("ExtractImagePatches", [1, 2, 2, 1], rates=[1] * 4, **WINDOW_2D)
    yield "fnd2wc", bind_ops("ExtractVolumePatches", [1, 2, 1, 2, 1], **WINDOW_3D)
    yield "fnhwc", bind_ops("ResizeArea", [3, 5])
    yield "fnhwc", bind_ops("ResizeBicubic", [3, 5])
    yield "fnhwc", bind_ops("ScaleAndTranslate", [3, 5], [0.75, 1.25], [0.0, 0.0])
    yield "fnhwc fc fc fc fc", create_global_normalization


def create_global_normalization(*inputs):
    """The op was removed in version 9 of GraphDef."""
    x, mean, variance, offset, scale = inputs
    y = tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01)
    attributes = {"variance_epsilon": 0.01, "scale_after_normalization": True}
    return mark_replacement(y, "BatchNormWithGlobalNormalization", inputs, **attributes)


def list_recurrent_cases():
    def run_sequence(x, state):
        length = tf.shape(x, tf.int64)[0]
        return call_positionally("BlockLSTM BlockLSTMV2", length, x, state, state, *lstm_weights)

    lstm_weights = [create_weights(*shape) for shape in ((5, 8), (2,), (2,), (2,), (8,))]
    gru_weights = [create_weights(*shape) for shape in ((5, 4), (5, 2), (4,), (2,))]
    yield "ftn3 fn2", run_sequence
    yield "fn3 fn2 fn2", bind_ops("LSTMBlockCell", *lstm_weights)
    yield "fn3 fn2", bind_ops("GRUBlockCell", *gru_weights)


def list_random_cases():
    """Stateful and truncated samples differ from TensorFlow's, so only bounds are compared."""
    seed = [3, 5]

    def draw_stateful(x):
        names = "RandomUniform RandomStandardNormal TruncatedNormal"
        samples = call_each(names, shape=tf.shape(x), dtype=tf.float32)
        samples.append(raw.RandomUniformInt(shape=tf.shape(x), minval=0, maxval=9))
        return [tf.abs(sample) < 9 for sample in samples]

    def draw_stateless(suffix, x, **key):
        draw = partial(call_each, shape=tf.shape(x), **key)
        return [
            draw(f"StatelessRandomUniform{suffix} StatelessRandomNormal{suffix}"),
            tf.abs(*draw(f"StatelessTruncatedNormal{suffix}")) <= 2,
            draw(f"StatelessRandomUniformInt{suffix}", minval=0, maxval=9),
            draw(f"StatelessRandomUniformFullInt{suffix}", dtype=tf.int32),
        ]

    def draw_with_separate_algorithm(x):
        key, counter = raw.StatelessRandomGetKeyCounter(seed=seed)
        return draw_stateless("V2", x, key=key, counter=counter, alg=raw.StatelessRandomGetAlg())

    yield "fab", draw_stateful
    yield "fab", partial(draw_stateless, "", seed=seed)
    yield "fab", draw_with_separate_algorithm
    yield (
        "fab",
        lambda x: draw_stateless(
            "V2", x, **raw.StatelessRandomGetKeyCounterAlg(seed=seed)._asdict()
        ),
    )
    yield "fab fc", lambda x, y: raw.Multinomial(logits=x, num_samples=tf.size(y)) < 4
    yield "fab fc", lambda x, y: call_positionally("StatelessMultinomial", x, tf.size(y), seed)


def quantize(x):
    return raw.QuantizeV2(input=x, min_range=-1.0, max_range=1.55, T=tf.quint8, mode="MIN_FIRST")


def dequantize(results):
    """Each of `results` is a quint8 tensor, its minimum and its maximum."""
    return [(call_positionally("Dequantize", *each, "MIN_FIRST"), each[1:]) for each in results]


def apply_quantized_unary(names, x, **attributes):
    return dequantize(call_positionally(names, *quantize(x), **attributes))


def apply_quantized_binary(name, x, y, **attributes):
    operands = quantize(x).output, quantize(y).output, *REAL_RANGE, *REAL_RANGE
    (wide,) = call_positionally(name, *operands, **attributes)
    return dequantize(call_positionally("Requantize", *wide, -10.0, 15.5, tf.quint8))


def list_quantized_cases():
    def multiply_and_apply(name, x, **attributes):
        (wide,) = call_positionally("QuantizedMul", *[quantize(x).output] * 2, *REAL_RANGE * 2)
        return call_positionally(name, *wide, **attributes)

    def concatenate(x, y):
        return dequantize(
            call_positionally("QuantizedConcat", 0, *zip(quantize(x), quantize(y), strict=True))
        )

    def flatten(x):
        return dequantize(
            call_positionally("QuantizedReshape", quantize(x).output, [-1], *REAL_RANGE)
        )

    yield "fab", bind_ops("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars", *REAL_RANGE)
    yield "fab fb", lambda x, y: call_positionally("FakeQuantWithMinMaxVarsPerChannel", x, -y, y)
    for range_given in (False, True):
        bind = partial(bind_ops, range_given=range_given)
        yield "fab", bind("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", *REAL_RANGE)
        yield "fab", bind("QuantizeAndDequantizeV3", *REAL_RANGE, 5)
    yield "fab", lambda x: dequantize([quantize(x)])
    yield "fab", partial(apply_quantized_unary, "QuantizedRelu QuantizedRelu6")
    yield "fnhwc", partial(apply_quantized_unary, "QuantizedMaxPool QuantizedAvgPool", **POOL_2D)
    yield "fab fb", partial(apply_quantized_binary, "QuantizedAdd")
    yield "fab fb", partial(apply_quantized_binary, "QuantizedMul")
    yield "fab fb", partial(apply_quantized_binary, "QuantizedBiasAdd", out_type=tf.qint32)
    # TensorFlow returns uninitialized memory if K is 0.
    yield "fmK fKn", partial(apply_quantized_binary, "QuantizedMatMul")
    yield "fnhwc f22ck", partial(apply_quantized_binary, "QuantizedConv2D", **WINDOW_2D)
    yield "fab", partial(multiply_and_apply, "RequantizationRange")
    yield (
        "fab",
        lambda x: dequantize(
            multiply_and_apply("QuantizeDownAndShrinkRange", x, out_type=tf.quint8)
        ),
    )
    yield "fab fcb", concatenate
    yield "fab", flatten


def encode_attribute(value):
    if isinstance(value, list):
        items = (
            {"s": [each.encode() for each in value]} if isinstance(value[0], str) else {"i": value}
        )
        return v1.AttrValue(list=v1.AttrValue.ListValue(**items))
    if isinstance(value, str):
        return v1.AttrValue(s=value.encode())
    return v1.AttrValue(**{{bool: "b", int: "i", float: "f"}[type(value)]: value})


def mark_replacement(reference, op_type, inputs, **attributes):
    """TensorFlow computes `reference`, and Kiln a node of `op_type` that has the same meaning.

    Most fused ops have a CPU kernel only with oneDNN, which these checks turn off. An op that
    was removed from GraphDef cannot be run at all.
    """
    result = tf.identity(reference)
    encoded = {name: encode_attribute(value) for name, value in attributes.items()}
    encoded["T"] = v1.AttrValue(type=tf.float32.as_datatype_enum)
    input_names = [each.op.name for each in inputs]
    node = v1.NodeDef(name=result.op.name, op=op_type, input=input_names, attr=encoded)
    result.op._set_attr(REPLACEMENT_ATTRIBUTE, v1.AttrValue(s=node.SerializeToString()))
    return result


def apply_replacements(graph, outputs):
    """Returns a copy of `graph` that has the nodes of mark_replacement, for Kiln."""
    copy = v1.GraphDef.FromString(graph.SerializeToString())
    for node in copy.node:
        if REPLACEMENT_ATTRIBUTE in node.attr:
            node.ParseFromString(node.attr[REPLACEMENT_ATTRIBUTE].s)
    input_names = [node.name for node in graph.node if node.op == "Placeholder"]
    return v1.graph_util.extract_sub_graph(copy, outputs + input_names)


def list_fused_cases():
    def contract(op_type, unfused_type, x, w, bias, **attributes):
        (y,) = call_positionally(unfused_type, x, w, **attributes)
        attributes |= {"fused_ops": ["BiasAdd", "Relu"], "num_args": 1}
        return mark_replacement(tf.nn.relu(y + bias), op_type, [x, w, bias], **attributes)

    def activate(x):
        return [
            mark_replacement(x * tf.sigmoid(x), "_MklSwish", [x]),
            mark_replacement(x * tf.tanh(tf.nn.softplus(x)), "_MklFusedMish", [x]),
            mark_replacement(tf.exp(-x), "_UnaryOpsComposition", [x], op_names=["Neg", "Exp"]),
        ]

    def normalize_batch(x, y):
        inputs, attributes = [x, y, y, y, y], {"epsilon": 0.01, "is_training": False}
        (results,) = call_positionally("FusedBatchNormV3", *inputs, **attributes)
        unfused = tf.nn.relu(results.y)
        return mark_replacement(
            unfused, "_FusedBatchNormEx", inputs, activation_mode="Relu", **attributes
        )

    def normalize_layer(x, y):
        unfused = tf.nn.batch_normalization(x, *tf.nn.moments(x, [1], keepdims=True), y, y, 0.01)
        return mark_replacement(unfused, "_MklLayerNorm", [x, y, y], epsilon=0.01)

    def pad_and_convolve(name, leading_operands, x, w):
        """TensorFlow's results are wrong after the first image, so the batch size is 0 or 1."""
        x, paddings = x[:1], [[0, 0], [1, 1], [0, 1], [0, 0]]
        return call_positionally(name, x, *leading_operands, paddings, w, "REFLECT", **WINDOW_2D)

    depthwise = "DepthwiseConv2dNative"
    yield "fnhwc f22ck fk", partial(contract, "_FusedConv2D", "Conv2D", **WINDOW_2D)
    yield "fnd2wc f221ck fk", partial(contract, "_FusedConv3D", "Conv3D", **WINDOW_3D)
    yield "fnhw2 f2221 f2", partial(contract, f"_Fused{depthwise}", depthwise, **WINDOW_2D)
    yield "fmk fkn fn", partial(contract, "_FusedMatMul", "MatMul")
    yield "fbmk fbkn fn", partial(contract, "_MklFusedBatchMatMulV2", "BatchMatMulV2")
    yield "fab", activate
    yield "fnhwc fc", normalize_batch
    yield "fab fb", normalize_layer
    yield "fnhwc f22ck", partial(pad_and_convolve, "FusedPadConv2D", [])
    yield "fnhwc f22ck", partial(pad_and_convolve, "FusedResizeAndPadConv2D", [[3, 5]])


FAMILIES = {
    "math": list_math_cases,
    "signals": list_signal_cases,
    "segments": list_segment_cases,
    "searches": list_search_cases,
    "movement": list_movement_cases,
    "images": list_image_cases,
    "recurrent": list_recurrent_cases,
    "random": list_random_cases,
    "quantized": list_quantized_cases,
    "fused": list_fused_cases,
}
