"""Cases that ONNX's node tests omit: dynamic sizes, constant operands, older opsets and nesting.

Each case is a model in ONNX's text form. A size such as `n=3` is dynamic in the dynamic export, and
a tensor such as `w=4x3` is a random initializer.
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator


@dataclass(frozen=True)
class Case:
    name: str
    opset: int
    inputs: str
    body: str
    weights: str = ""
    values: dict = field(default_factory=dict)
    """By name, the values of the inputs that are not random."""
    functions: str = ""
    has_external_data: bool = False
    is_fixture: bool = True
    uses_reference_evaluator: bool = False
    """Whether the onnx package computes the outputs, because ONNX Runtime lacks an op or a type."""
    reference_body: str = ""
    """An equivalent, simpler body for the oracle, if ONNX Runtime violates the specification."""

    def build_model(self, dynamic, random):
        """Every value whose name starts with `y` is an output."""
        inputs = re.sub(r"(\w+)=(\d+)", r"\1" if dynamic else r"\2", self.inputs)
        header = f'<ir_version: 10, opset_import: ["": {self.opset}, "own": 1]>'
        model = parser.parse_model(
            f"{header} case ({inputs}) => () {{ {self.body} }} {self.functions}"
        )
        for name, sizes in re.findall(r"(\w+)=(\S+)", self.weights):
            value = random.standard_normal([int(size) for size in sizes.split("x")]) / 2
            dtype = np.float16 if name.startswith("half") else np.float32
            model.graph.initializer.append(numpy_helper.from_array(value.astype(dtype), name))
        for node in model.graph.node:
            model.graph.output.extend(
                helper.make_empty_tensor_value_info(name)
                for name in node.output
                if name.startswith("y")
            )
        return model

    def export(self, directory, dynamic):
        random, inputs = np.random.default_rng(0), {}
        for value_info in self.build_model(False, random).graph.input:
            tensor_type = value_info.type.tensor_type
            random_value = random.standard_normal(
                [axis.dim_value for axis in tensor_type.shape.dim]
            )
            inputs[value_info.name] = np.asarray(
                self.values.get(value_info.name, random_value),
                helper.tensor_dtype_to_np_dtype(tensor_type.elem_type),
            )
        model, path = self.build_model(dynamic, random), Path(directory, "model.onnx")
        onnx.save(
            model,
            path,
            save_as_external_data=self.has_external_data,
            location="weights.bin",
            size_threshold=64,
        )
        results = self.create_oracle(path).run(None, inputs)
        return inputs, list(
            zip((value_info.name for value_info in model.graph.output), results, strict=True)
        )

    def create_oracle(self, path):
        if self.uses_reference_evaluator:
            return ReferenceEvaluator(onnx.load(path))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        if not self.reference_body:
            return onnxruntime.InferenceSession(path, options)
        assert not self.weights, f"reference_body cannot have random weights: {self.weights}"
        reference_model = replace(self, body=self.reference_body).build_model(
            dynamic=False, random=None
        )
        return onnxruntime.InferenceSession(reference_model.SerializeToString(), options)


def format_constants(**values):
    """Returns a Constant node for each of `values`: f32 for floats, and otherwise i64."""
    lines = []
    for name, value in values.items():
        array = np.asarray(value)
        element_type = "float" if array.dtype.kind == "f" else "int64"
        shape = str(list(array.shape)) if array.ndim else ""
        elements = ", ".join(map(str, array.flat))
        lines.append(f"{name} = Constant<value = {element_type}{shape} {{{elements}}}>()")
    return "\n".join(lines)


REAL_BINS = """
    spectrum = DFT<axis = 1, onesided = 1>(x)
    real_bins = Gather<axis = 1>(spectrum, bins)
    parts = Gather<axis = 2>(real_bins, part)
    """


def format_random_moments(bernoulli):
    """Each moment is scaled so that rounding removes the sampling error."""
    samples = f"""
        rows = Tile(x, repeats)
        logits = Log(x)
        classes = Multinomial<sample_size = 200001>(logits)
        indices = Cast<to = 1>(classes)
        {bernoulli}
        s0 = RandomUniform<shape = [401, 501], high = 3.0>()
        s1 = RandomUniformLike<low = -3.0, high = 0.0, seed = 0.0>(rows)
        s2 = RandomNormal<shape = [401, 501], mean = -1.0>()
        s3 = RandomNormalLike<scale = 0.7071, seed = 2.5>(rows)
        s4 = Sub(indices, two)
        s5 = Mul(flags, two)
        """
    moments = "".join(
        f"""
        square{i} = Mul(s{i}, s{i})
        first{i} = ReduceMean(s{i})
        second{i} = ReduceMean(square{i})
        moments{i} = Concat<axis = 0>(first{i}, second{i})
        scaled{i} = Mul(moments{i}, scale)
        rounded{i} = Round(scaled{i})
        y{i} = Add(rounded{i}, half)
        """
        for i in range(6)
    )
    return format_constants(repeats=[50001, 1], two=2.0, scale=10.0, half=0.5) + samples + moments


CASES = [
    Case(
        "windows",
        19,
        "float[n=1, 4, h=7, w=6] x",
        """
        y0 = Conv<pads = [1, 0, 2, 1], strides = [2, 1], group = 2>(x, grouped, bias)
        y1 = Conv<auto_pad = "SAME_LOWER", strides = [2, 2]>(x, dense)
        y2 = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 1], output_padding = [1, 0]>
            (x, spread)
        y3 = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(x, spread)
        y4 = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1, pads = [1, 0, 1, 0]>(x)
        y5, y6 = MaxPool<kernel_shape = [2, 2], dilations = [2, 1], strides = [2, 3],
            pads = [1, 1, 0, 0]>(x)
        y7 = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
            count_include_pad = 1>(x)
        y8 = AveragePool<kernel_shape = [2, 2], dilations = [2, 2], strides = [3, 2],
            ceil_mode = 1>(x)
        y9 = LpPool<kernel_shape = [2, 3], p = 3, strides = [3, 3], auto_pad = "SAME_UPPER">(x)
        y10 = LRN<size = 3, alpha = 0.5>(x)
        y11 = InstanceNormalization(x, bias, bias)
        line = ReduceMax<keepdims = 0>(x, last)
        y12 = ConvTranspose<strides = [3], pads = [1, 1]>(line, taps)
        y13 = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1,
            count_include_pad = 1>(x)
        y14 = AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1,
            count_include_pad = 1, pads = [1, 1, 1, 1]>(x)
        """
        + format_constants(last=[-1]),
        "grouped=4x2x3x2 bias=4 dense=2x4x3x3 spread=4x1x3x3 taps=4x2x4",
        has_external_data=True,
    ),
    Case(
        "resizing",
        19,
        "float[1, 2, h=5, w=4] x, int64[4] given",
        format_constants(
            twice=[1.0, 1, 2, 2],
            odd=[1.0, 1, 0.7, 1.7],
            third=[1.0, 1, 1 / 3, 1.2],
            sizes=[1, 2, 7, 3],
        )
        + """
        y0 = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
            (x, "", twice)
        y1 = Resize(x, "", odd)
        y2 = Resize<mode = "linear">(x, "", odd)
        y3 = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">
            (x, "", "", sizes)
        y4 = Resize<mode = "cubic", coordinate_transformation_mode = "align_corners">
            (x, "", "", sizes)
        y5 = Resize<mode = "cubic", cubic_coeff_a = -0.5, exclude_outside = 1>(x, "", twice)
        y6 = Resize<mode = "linear", antialias = 1>(x, "", "", sizes)
        y7 = Resize<mode = "linear">(x, "", "", given)
        y8 = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
            (y0, "", third)
        """,
        values={"given": [1, 2, 3, 9]},
    ),
    Case(
        "opset_9",
        9,
        "float[n=2, 3, w=4] x",
        format_constants(scales=[1.0, 1, 2])
        + """
        y0 = Softmax(x)
        y1 = Slice<starts = [1, -3], ends = [9223372036854775807, -1], axes = [1, 2]>(x)
        y2 = Pad<pads = [0, 1, 0, 0, 0, 2], value = 1.5>(x)
        y3 = Clip<min = -0.5>(x)
        y4, y5 = TopK<k = 2>(x)
        y6, y7 = Split<axis = 1, split = [1, 2]>(x)
        y8 = Squeeze<axes = [1]>(y6)
        y9 = Unsqueeze<axes = [0, 3]>(x)
        y10 = ReduceSum<axes = [2, 0], keepdims = 0>(x)
        y11 = Upsample(x, scales)
        y12 = BatchNormalization(x, three, three, three, positive)
        positive = Abs(three)
        """,
        "three=3",
    ),
    Case(
        "settings_as_inputs",
        18,
        "float[n=2, 3, 4] x, int64[1] axis, int64[2] axes, int64[3] shape",
        format_constants(starts=[1, 0], ends=[3, -1])
        + """
        y0 = ReduceSum<keepdims = 0>(x, axes)
        y1 = Unsqueeze(x, axis)
        y2 = Squeeze(y1, axis)
        y3 = Slice(x, starts, ends, axes)
        y4 = Reshape(x, shape)
        y5 = ReduceL2(y4, axis)
        """,
        values={"axis": [-2], "axes": [2, 0], "shape": [0, -1, 2]},
    ),
    Case(
        "recurrent",
        14,
        "float[t=5, n=2, 3] x, int32[n=2] lengths",
        """
        y0, y1, y2 = LSTM<hidden_size = 2, direction = "bidirectional">
            (x, w8, r8, b16, lengths, "", "", peepholes)
        y3, y4 = GRU<hidden_size = 2, direction = "reverse">(x, w6, r6, b12, lengths)
        y5 = GRU<hidden_size = 2, linear_before_reset = 1, clip = 0.4>(x, w6, r6, b12)
        y6 = RNN<hidden_size = 2, activations = ["Relu"]>(x, w2, r2)
        """,
        "w8=2x8x3 r8=2x8x2 b16=2x16 peepholes=2x6 w6=1x6x3 r6=1x6x2 b12=1x12 w2=1x2x3 r2=1x2x2",
        {"lengths": [5, 3]},
    ),
    Case(
        "derived_sizes_in_a_loop",
        18,
        "float[n=3, m=5] x, int64 count",
        format_constants(zero=[0], one=[1], two=[2], end=[99])
        + """
        y0, y1 = Loop(count, "") <body = turn (int64 i, bool going) => (same, joined, flat) {
            same = Identity(going)
            thinned = Slice(x, zero, end, one, two)
            joined = Concat<axis = 0>(thinned, thinned)
            flat = Flatten<axis = 0>(x)
        }>
        """,
        values={"count": 2},
    ),
    Case(
        "control_flow",
        18,
        "float[n=3, 2] x, int64 count",
        format_constants(zero=0, two=2, limit=20.0)
        + """
        some = Greater(count, zero)
        y0 = If(some) <
            then_branch = a () => (b) { b = Concat<axis = 0>(x, x) },
            else_branch = c () => (d) { d = Neg(x) }>
        y1, y2, y3 = Loop(count, some, x, x) <body = turn
            (int64 i, bool going, float[?, ?] doubled, float[?, ?] grown)
            => (more, doubled_next, grown_next, largest) {
            doubled_next = Add(doubled, doubled)
            odd = Mod(i, two)
            is_odd = Cast<to = 9>(odd)
            grown_next = If(is_odd) <
                then_branch = e () => (f) { f = Concat<axis = 0>(grown, x) },
                else_branch = g () => (h) { h = Sin(grown) }>
            largest = ReduceMax<keepdims = 0>(doubled_next)
            more = Less(largest, limit)
        }>
        y4 = Loop(zero, "", x) <body = never (int64 j, bool unused, float[?, ?] k)
            => (same, l) { same = Identity(unused) l = Exp(k) }>
        empty = SequenceEmpty()
        rows = Loop(count, "", empty) <body = append
            (int64 m, bool on, seq(float[?, ?]) before) => (still, after) {
            still = Identity(on)
            factor = CastLike(m, x)
            scaled = Mul(x, factor)
            after = SequenceInsert(before, scaled)
        }>
        y5 = ConcatFromSequence<axis = 1>(rows)
        columns = SplitToSequence<axis = 1, keepdims = 0>(x)
        y6 = SequenceLength(columns)
        y7 = SequenceAt(columns, zero)
        y8, y9 = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], body = step (float[?] sum, float[?] column) => (next, shown) {
            next = Add(sum, column)
            shown = Tanh(next)
        }>(y7, x)
        """,
        values={"count": 7},
    ),
    Case(
        "functions",
        18,
        "float[n=2, 3] x",
        """
        y0, y1 = own.Twice<slope = 0.5>(x)
        y2, unused = own.Twice(y0)
        y3 = own.Layer<alpha = 0.25>(x, bias)
        """,
        "bias=3",
        functions="""
        <domain: "own", opset_import: ["": 18]>
        Layer <alpha> (a, b) => (c) { d = LeakyRelu<alpha: float = @alpha>(a) c = Sum(d, b) }
        <domain: "own", opset_import: ["": 18, "own": 1]>
        Twice <slope: float = 0.125> (a) => (c, b) {
            b = own.Layer<alpha: float = @slope>(a, a)
            c = own.Layer<alpha: float = @slope>(b, a)
        }
        """,
    ),
    Case(
        "stored_types",
        21,
        "float[n=2, 4] x",
        format_constants(scale=0.02, scales=[0.01, 0.03, 0.02])
        + """
        wide = Cast<to = 1>(half_weights)
        y0 = MatMul(x, wide)
        short = Cast<to = 16>(weights)
        long = Cast<to = 1>(short)
        y1 = MatMul(x, long)
        zero = Constant<value = uint8 {100}>()
        zeros = Constant<value = int8[3] {0, -3, 5}>()
        y2 = QuantizeLinear(x, scale, zero)
        y3 = QuantizeLinear(weights, scales, zeros)
        a = DequantizeLinear(y2, scale, zero)
        b = DequantizeLinear(y3, scales, zeros)
        y4 = MatMul(a, b)
        y5, y6, y7 = DynamicQuantizeLinear(x)
        y8 = MatMulInteger(y5, y3, y7)
        """,
        "half_weights=4x3 weights=4x3",
    ),
    # The first and the middle bin are real. The phase of a negative one must be pi, not -pi.
    Case(
        "phase_of_real_bins",
        17,
        "float[n=16, 20, 1] x",
        format_constants(bins=[0, 10], part=1, zero=0.0)
        + REAL_BINS
        + "angles = Atan(parts) y = Greater(angles, zero)",
        reference_body=format_constants(bins=[0, 10], part=0, zero=0.0)
        + REAL_BINS
        + "y = Less(parts, zero)",
    ),
    Case(
        "transformer",
        23,
        "float[n=2, t=3, 8] x, float[n=2, 1, p=2, 4] past, int64[n=2, t=3] places",
        format_constants(first=[0], half=[4], last=[-1])
        + """
        normal = RMSNormalization(x, gain)
        queries = RotaryEmbedding<num_heads = 2, interleaved = 1>(normal, cosines, sines, places)
        keys = Slice(queries, first, half, last)
        y0, y1, y2 = Attention<q_num_heads = 2, kv_num_heads = 1, is_causal = 1>
            (queries, keys, keys, "", past, past)
        y3, y4, y5 = LayerNormalization(y0, gain, gain)
        y6 = Einsum<equation = "bik,bjk,k->bij">(y3, x, gain)
        y7 = LogSoftmax(y6)
        """,
        "gain=8 cosines=6x2 sines=6x2",
        {"places": [[2, 3, 4], [5, 0, 1]]},
    ),
    Case(
        "detection",
        18,
        "float[n=2, boxes=30, 4] boxes, float[n=2, 3, boxes=30] scores",
        format_constants(most=[8], overlap=[0.2], least=[0.5])
        + """
        y0 = NonMaxSuppression(boxes, scores, most, overlap, least)
        y1 = NonZero(y0)
        y2, y3, y4, y5 = Unique<sorted = 0>(y0)
        """,
    ),
    Case(
        "region_pooling",
        18,
        "float[n=2, 5, h=6, w=7] x, float[r=4, 4] boxes, int64[r=4] images",
        format_constants(last=[1])
        + """
        y0 = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5>(x, boxes, images)
        y1 = RoiAlign<output_height = 2, sampling_ratio = 2, mode = "max",
                      coordinate_transformation_mode = "output_half_pixel">(x, boxes, images)
        numbers = Cast<to = 1>(images)
        column = Unsqueeze(numbers, last)
        rois = Concat<axis = 1>(column, boxes)
        y2 = MaxRoiPool<pooled_shape = [3, 2], spatial_scale = 0.5>(x, rois)
        """,
        values={
            "boxes": [[0, 1, 5, 4.5], [-6, 2, 17, 15], [3, 3, 3, 3], [30, 20, 40, 50]],
            "images": [1, 0, 1, 0],
        },
    ),
    Case(
        "deformable_convolution",
        19,
        "float[n=2, 4, h=5, w=6] x, float[n=2, 24, p=3, q=5] offsets, "
        "float[n=2, 12, p=3, q=5] mask",
        """
        y0 = DeformConv<group = 2, offset_group = 2, strides = [2, 1], dilations = [1, 2],
                        pads = [1, 0, 1, 1]>(x, filter, offsets, bias, mask)
        """,
        "filter=6x2x3x2 bias=6",
    ),
    Case(
        "opset_10",
        10,
        "float[n=2, w=8] x, int64[1] step",
        format_constants(scales=[1.0, 0.6], far=[-99], last=[1], back=[-1])
        + """
        y0 = Resize(x, scales)
        y1 = Slice(x, far, far, last, back)
        y2 = Slice(x, far, far, last, step)
        y3 = Slice(x, back, far, last, step)
        """,
        values={"step": [-3]},
    ),
    Case(
        "extreme_values",
        18,
        "float[n=4] x, uint8[1, 1, w=5] dark, float[1, n=4, 4] boxes",
        format_constants(zero=0.0, most=[9], whole=[1.0], front=[0, 1], far=2**63 - 1)
        + """
        y0 = Clip(x, zero)
        y1 = Clip(x, "", zero)
        y2, y3 = MaxPool<kernel_shape = [2], dilations = [3], pads = [1, 1]>(dark)
        scores = Unsqueeze(x, front)
        y4 = NonMaxSuppression(boxes, scores, most, whole)
        y5 = Trilu(boxes, far)
        y6 = Trilu<upper = 0>(boxes, far)
        """,
        values={"x": [1, -np.inf, np.inf, -2], "dark": [[[0, 0, 0, 7, 0]]]},
    ),
    Case(
        "large_integers",
        19,
        "int64[n=2, 2] x, int32[n=2, 2] narrow, float[5] real",
        format_constants(last=[1], twice=[1.0, 2])
        + """
        y0 = ReduceL2(x, last)
        y1 = Shrink<bias = 1.5, lambd = 1.0>(narrow)
        y2 = Shrink<bias = 1.0, lambd = -1.0>(real)
        y3 = Resize<mode = "linear">(narrow, "", twice)
        y4 = Gemm<alpha = 0.5, beta = 0.5>(x, x, x)
        """,
        values={
            "x": [[2**24 + 1, 0], [3, -5]],
            "narrow": [[2**24 + 1, 2**24 + 1], [-(2**24) - 3, 1]],
            "real": [-2, -0.5, 0, 0.5, 2],
        },
        uses_reference_evaluator=True,
    ),
    Case(
        "one_hot_of_opset_9",
        9,
        "int64[n=3] x",
        format_constants(depth=[3], values=[0.0, 1]) + " y = OneHot(x, depth, values)",
        values={"x": [-1, 1, -3]},
        reference_body=format_constants(depth=[3], values=[0.0, 1], beyond=[3, 1, 3])
        + " y = OneHot(beyond, depth, values)",
    ),
    Case(
        "as_specified",
        23,
        "float[1, 1, t=2, 4] x, float[1, 1, s=3, 4] keys, float[t=2, m=1] mask",
        """
        y0 = Attention(x, keys, keys, mask)
        y1 = MaxPool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "VALID",
            ceil_mode = 1>(keys)
        y2 = LpPool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "VALID",
            ceil_mode = 1>(keys)
        """,
        reference_body="""
        whole = Concat<axis = 1>(mask, mask, mask)
        y0 = Attention(x, keys, keys, whole)
        y1 = MaxPool<kernel_shape = [2, 3], strides = [2, 2]>(keys)
        y2 = LpPool<kernel_shape = [2, 3], strides = [2, 2]>(keys)
        """,
    ),
    Case(
        "unusual_operands",
        20,
        "float[n=6] x, float[1] one, bool[3] flags, float[1, 0, 4] boxes, float[1, 1, 0] scores",
        format_constants(last=[-1], most=[3], places=[0, 0, 1])
        + """
        samples = Unsqueeze(x, last)
        y0 = DFT(samples)
        positive = Abs(one)
        y1 = BatchNormalization(x, one, one, one, positive)
        tuples = Unsqueeze(places, last)
        y2 = ScatterND<reduction = "add">(flags, tuples, flags)
        pair = SequenceConstruct(x, one)
        maybe = Optional(pair)
        present = OptionalGetElement(maybe)
        y3 = ConcatFromSequence<axis = 0>(present)
        y4 = Hardmax(scores)
        y5 = NonMaxSuppression(boxes, scores, most)
        """,
        values={"flags": [True, True, False]},
    ),
    Case(
        "phase_of_zero_bins",
        18,
        "float[1, n=8, 1] x",
        """
        spectrum = DFT(x)
        real, imaginary = Split<axis = 2, num_outputs = 2>(spectrum)
        ratios = Div(imaginary, real)
        y = Atan(ratios)
        """,
        values={"x": [[[0.5]] * 8]},
        reference_body="y = Sub(x, x)",
    ),
    Case(
        "transforms",
        20,
        "float[n=3, t=21, 1] x, double[n=3, t=21, 2] z, float[n=3, s=150, 1] signal, int64 length",
        format_constants(first=0, short=8, long=27, hop=7)
        + """
        y0 = DFT(x)
        y1 = DFT<onesided = 1>(x, short)
        y2 = DFT(x, length)
        y3 = DFT<inverse = 1>(x, long)
        y4 = DFT(z, "", first)
        y5 = DFT<inverse = 1>(z, length)
        y6 = DFT<inverse = 1, onesided = 1>(z)
        y7 = DFT<inverse = 1, onesided = 1>(z, long)
        y8 = DFT<inverse = 1, onesided = 1>(z, length)
        window = HannWindow(long)
        y9 = STFT(signal, hop, window)
        """,
        values={"length": 262},
        uses_reference_evaluator=True,
    ),
    Case(
        "random_moments",
        17,
        "float[n=1, 4] x",
        format_random_moments("flags = Bernoulli(rows)"),
        values={"x": [[0.1, 0, 0.6, 0.3]]},
        reference_body=format_random_moments(
            "draws = RandomUniformLike(rows) is_set = Less(draws, rows) "
            "flags = Cast<to = 1>(is_set)"
        ),
    ),
    Case(
        "far_range",
        17,
        "float[n=2] x",
        format_constants(start=2**60, end=2**60 + 3, step=1)
        + " far = Range(start, end, step) y0 = Sub(far, start) y1 = Abs(x)",
        uses_reference_evaluator=True,
    ),
    Case(
        "one_frame",
        17,
        "float[1, n=8, 1] x",
        format_constants(hop=2) + " y = STFT(x, hop)",
        uses_reference_evaluator=True,
    ),
    Case(
        "dynamic_reshape_entries",
        18,
        "float[n=2, m=3, 2] x, float[n=2, k=0, 2] empty, int64[2] from_data",
        format_constants(one=[1], inferred=[-1], four=[4])
        + """
        zero = Shape<start = 1, end = 2>(empty)
        rows = Shape<end = 1>(empty)
        minus_one = Sub(zero, one)
        copy_and_infer = Concat<axis = 0>(zero, inferred)
        y0 = Reshape(x, copy_and_infer)
        y1 = Reshape(empty, copy_and_infer)
        infer_and_copy = Concat<axis = 0>(minus_one, zero)
        y2 = Reshape(x, infer_and_copy)
        infer_only = Concat<axis = 0>(four, minus_one)
        y3 = Reshape<allowzero = 1>(x, infer_only)
        swapped = Concat<axis = 0>(zero, rows)
        y4 = Reshape<allowzero = 1>(empty, swapped)
        two_zeros = Concat<axis = 0>(zero, zero, four)
        y5 = Reshape(empty, two_zeros)
        y6 = Reshape(x, from_data)
        y7 = MatMul(y0, weights)
        """,
        "weights=6x2",
        values={"from_data": [-1, 0]},
    ),
    Case(
        "reshapes_between_layers",
        18,
        "float[n=2, t=3, 4] x",
        format_constants(rows=[-1, 4], width=[4])
        + """
        leading = Shape<end = 2>(x)
        shape = Concat<axis = 0>(leading, width)
        flat = Reshape(x, rows)
        product = MatMul(flat, first)
        grouped = Reshape(product, shape)
        sum = Add(grouped, x)
        y = MatMul(sum, second)
        """,
        "first=4x4 second=4x4",
    ),
    Case(
        "sizes_that_overflow",
        18,
        "bool[n=70000, 0] x",
        format_constants(seven=[7])
        + """
        size = Shape<end = 1>(x)
        narrow = Cast<to = 6>(size)
        modulus = Cast<to = 6>(seven)
        square = Mul(narrow, narrow)
        square_remainder = Mod<fmod = 1>(square, modulus)
        square_size = Cast<to = 7>(square_remainder)
        y0 = ConstantOfShape(square_size)
        wide_square = Mul(size, size)
        cast_square = Cast<to = 6>(wide_square)
        widened = Cast<to = 7>(cast_square)
        cast_size = Mod<fmod = 1>(widened, seven)
        y1 = ConstantOfShape(cast_size)
        factor = Constant<value = int32[1] {40000}>()
        zero = Constant<value = int32[1] {0}>()
        multiple = Mul(narrow, factor)
        is_negative = Less(multiple, zero)
        y2 = If(is_negative) <
            then_branch = a () => (b) { b = Neg(seven) },
            else_branch = c () => (d) { d = Identity(seven) }>
        short = Cast<to = 5>(size)
        short_widened = Cast<to = 7>(short)
        short_size = Mod(short_widened, seven)
        y3 = ConstantOfShape(short_size)
        """,
    ),
    Case(
        "sizes_beyond_i32",
        18,
        f"bool[n={2**32 + 3}, 0] x, bool[m={2**31}, 0] other",
        format_constants(seven=[7])
        + """
        size = Shape<end = 1>(x)
        narrow = Cast<to = 6>(size)
        widened = Cast<to = 7>(narrow)
        y0 = ConstantOfShape(widened)
        other_size = Shape<end = 1>(other)
        other_narrow = Cast<to = 6>(other_size)
        zero = Constant<value = int32[1] {0}>()
        is_negative = Less(other_narrow, zero)
        y1 = If(is_negative) <
            then_branch = a () => (b) { b = Neg(seven) },
            else_branch = c () => (d) { d = Identity(seven) }>
        """,
    ),
    Case(
        "empty_axes",
        20,
        "float[n=2, k=0, 3] x, float[1, 0, 4, 1] signal, int64 axis",
        'y0 = Hardmax<axis = 1>(x) y1 = DFT(signal, "", axis)',
        values={"axis": 1},
    ),
    Case(
        "max_pool_indices_of_rounded_values",
        22,
        "float[1, 1, n=4] x",
        format_constants(offset=[4096.0])
        + """
        half = Cast<to = 10>(x)
        half_offset = Cast<to = 10>(offset)
        ties = Add(half, half_offset)
        largest, y = MaxPool<kernel_shape = [4]>(ties)
        """,
        values={"x": [[[0, 0.25, 0.5, 0.75]]]},
        uses_reference_evaluator=True,
    ),
    Case(
        "f16_sum_with_only_arithmetic_uses",
        22,
        "float[n=4] x",
        format_constants(offset=[4096.0])
        + """
        half = Cast<to = 10>(x)
        half_offset = Cast<to = 10>(offset)
        sum = Add(half, half_offset)
        difference = Sub(sum, half_offset)
        negation = Sub(half_offset, sum)
        product = Mul(difference, negation)
        y = Cast<to = 1>(product)
        """,
        values={"x": [0, 0.25, 0.5, 0.75]},
    ),
    Case(
        "loop_from_an_empty_list",
        18,
        "float[n=2] x, int64 count",
        format_constants(zero=0, front=[0], columns=[0, 2])
        + """
        empty = ConstantOfShape(columns)
        y = Loop(count, "", empty) <body = iteration
            (int64 i, bool going, float[?, ?] rows) => (same, grown) {
            same = Identity(going)
            has_rows = Greater(i, zero)
            row = If(has_rows) <
                then_branch = a () => (b) {
                    best = ArgMax<axis = 0, keepdims = 1>(rows)
                    largest = GatherElements(rows, best)
                    b = Add(largest, x)
                },
                else_branch = c () => (d) { d = Unsqueeze(x, front) }>
            grown = Concat<axis = 0>(rows, row)
        }>
        """,
        values={"count": 3},
    ),
    *(
        Case(
            f"consumers_of_{name}",
            22,
            "float[1, n=3] x, bool condition",
            format_constants(last=[-1], once=1, third=[1 / 3], front=0)
            + f"""
            half = Cast<to = {code}>(x)
            p = Softmax(half)
            largest = ReduceMax<keepdims = 0>(p, last)
            column = Unsqueeze(largest, last)
            y0 = Equal(p, column)
            from_largest = Sub(p, column)
            y1 = Cast<to = 9>(from_largest)
            chosen = If(condition) <
                then_branch = a () => (b) {{ b = Identity(p) }},
                else_branch = c () => (d) {{ d = Neg(p) }}>
            y2 = Equal(p, chosen)
            carried = Loop(once, "", p) <body = iteration (int64 i, bool going, value)
                => (same, next) {{ same = Identity(going) next = Identity(value) }}>
            y3 = Equal(p, carried)
            sequence = SequenceConstruct(p, p)
            member = SequenceAt(sequence, front)
            y4 = Equal(p, member)
            y5 = own.EqualsItsCopy(p)
            wide = Cast<to = 1>(p)
            narrow = Cast<to = {code}>(wide)
            y6 = Equal(p, narrow)
            constant = Cast<to = {code}>(third)
            reciprocal = Reciprocal(half)
            y7 = Equal(reciprocal, constant)
            quotient = Reciprocal(x)
            cast_quotient = Cast<to = {code}>(quotient)
            error = Sub(cast_quotient, constant)
            y8 = Cast<to = 9>(error)
            root = Sqrt(half)
            same_root = Cast<to = {code}>(root)
            moved_root = Flatten(same_root)
            root_difference = Sub(same_root, moved_root)
            y9 = Cast<to = 9>(root_difference)
            """,
            values={"x": [[1, 2, 3]], "condition": True},
            functions="""
            <domain: "own", opset_import: ["": 22]>
            EqualsItsCopy (a) => (b) { copy = Flatten(a) b = Equal(a, copy) }
            """,
            uses_reference_evaluator=True,
        )
        for name, code in (("f16", 10), ("bf16", 16))
    ),
]


def make_doubling_calls_case(name, depth, body):
    """Each function calls the one before it twice."""
    functions = [f"F0 (a) => (b) {{ {body} }}"] + [
        f"F{i + 1} (a) => (b) {{ c = own.F{i}(a) b = own.F{i}(c) }}" for i in range(depth)
    ]
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    text = " ".join(f"{header} {function}" for function in functions)
    return Case(name, 18, "float[3] x", f"y = own.F{depth}(x)", functions=text)


REJECTED_CASES = [
    make_doubling_calls_case("doubling_calls", 40, "b = Relu(a)"),
    make_doubling_calls_case("wide_calls", 17, f"b = Sum({', '.join('a' * 1000)})"),
    Case("cycle", 18, "float[3] x", "y = Add(x, z) z = Relu(y)"),
    Case("dangling", 18, "float[3] x", "y = Add(x, z)"),
    Case(
        "endless_calls",
        18,
        "float[3] x",
        "y = own.Again(x)",
        functions="""
        <domain: "own", opset_import: ["own": 1]>
        Again (a) => (b) { b = own.Again(a) }
        """,
    ),
    Case("slopes_by_channel", 6, "float[1, 2, 2] x, float[2] slopes", "y = PRelu(x, slopes)"),
]
"""Models that Kiln must fail to load."""
