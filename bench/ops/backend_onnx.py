"""The cases as ONNX models, which ONNX Runtime and Kiln both run."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench import Array
from bench.ops.case import BF16, Case, copy_aligned
from bench.ops.op_mapping import OpFunction, parse_name_pairs
from bench.worker import Runnable

OPSET = 20
QUANTIZATION_OPSET = 21
"""The first with 16-bit quantisation."""
MAX_TRANSFORM_SIZE = 100_000
"""ONNX Runtime's DFT is the slowest baseline, and would take minutes on the large cases."""
DIRECT_OPS = parse_name_pairs(
    "negative:Neg abs:Abs sign:Sign floor:Floor ceil:Ceil round_even:Round "
    "sqrt:Sqrt exp:Exp erf:Erf "
    "log:Log sin:Sin cos:Cos tan:Tan sinh:Sinh cosh:Cosh tanh:Tanh asin:Asin acos:Acos atan:Atan "
    "asinh:Asinh acosh:Acosh atanh:Atanh isnan:IsNaN isinf:IsInf bitwise_not:BitwiseNot "
    "logical_not:Not add:Add multiply:Mul subtract:Sub divide:Div floor_mod:Mod power:Pow max:Max "
    "min:Min less:Less less_equal:LessOrEqual greater:Greater greater_equal:GreaterOrEqual "
    "equal:Equal logical_and:And logical_or:Or logical_xor:Xor bitwise_and:BitwiseAnd "
    "bitwise_or:BitwiseOr bitwise_xor:BitwiseXor select:Where relu:Relu sigmoid:Sigmoid "
    "leaky_relu:LeakyRelu "
    "hard_sigmoid:HardSigmoid hard_swish:HardSwish softmax:Softmax layer_norm:LayerNormalization "
    "batchnorm:BatchNormalization concat:Concat gather:Gather gather_elements:GatherElements "
    "gather_nd:GatherND scatter_nd:ScatterND matmul:MatMul"
)
REDUCTIONS = ("Sum", "Prod", "Min", "Max", "Mean")


def get_element_type(dtype: np.dtype[np.generic]) -> int:
    return int(
        onnx.TensorProto.BFLOAT16 if dtype == BF16 else helper.np_dtype_to_tensor_dtype(dtype)
    )


class GraphBuilder:
    def __init__(self, dtype: np.dtype[np.generic], rank: int) -> None:
        """The arguments describe the first input."""
        self.dtype, self.rank = dtype, rank
        self.opsets = {"": OPSET}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_constant(self, x: Array) -> str:
        self.constants.append(numpy_helper.from_array(x, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def get_value_name(self, x: object) -> str:
        """Adds a constant unless `x` is a name: of the data's type for a float, of i64 for ints."""
        if isinstance(x, str):
            return x
        return self.add_constant(np.array(x, self.dtype if isinstance(x, float) else None))

    def __call__(self, op: str, *operands: object, **attributes: object) -> str:
        names = [f"v{len(self.nodes)}", f"i{len(self.nodes)}"][: 2 if op == "TopK" else 1]
        self.nodes.append(
            helper.make_node(op, map(self.get_value_name, operands), names, **attributes)
        )
        return names[0]


def build_op_mapping(node: GraphBuilder) -> dict[str, OpFunction]:
    def apply_reduction(op: str, x: str, axes: list[int], keep_dim: bool = False) -> str:
        return node(op, x, axes, keepdims=keep_dim)

    def convolve(op: str, x: str, w: str, stride: list[int], padding: list[int]) -> str:
        groups = node.constants[0].dims[0] if op == "Depthwise" else 1
        return node(
            op.replace("Depthwise", "Conv"), x, w, strides=stride, pads=padding * 2, group=groups
        )

    def apply_pool(x: str, pool_type: str, **window: list[int]) -> str:
        kernel_size, strides, padding = window.values()
        op = "MaxPool" if pool_type == "max" else "AveragePool"
        return node(op, x, kernel_shape=kernel_size, strides=strides, pads=padding * 2)

    def apply_resize(
        x: str, shape: list[int], mode: str, coordinates: str = "half_pixel", **_: str
    ) -> str:
        attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
        return node("Resize", x, "", "", shape, mode=mode, **attributes)

    def generate_random(op: str, _seed: str, dtype: np.dtype[np.generic], shape: list[int]) -> str:
        return node(op, dtype=get_element_type(dtype), shape=shape)

    def suppress_boxes(boxes: str, scores: str, **limits: float) -> str:
        selections = node("NonMaxSuppression", boxes, scores, *limits.values())
        return node("Gather", selections, 2, axis=1)

    def pool_regions(x: str, boxes: str, images: str, **size: int) -> str:
        column = node("Unsqueeze", node("Cast", images, to=get_element_type(node.dtype)), [1])
        regions = node("Concat", column, boxes, axis=1)
        return node("MaxRoiPool", x, regions, pooled_shape=list(size.values()))

    def apply_quantization(op: str, *operands: object, axis: int) -> str:
        node.opsets[""] = QUANTIZATION_OPSET
        return node(op, *operands, axis=axis)

    def requantize(x: str, multiplier: str, zero_point: str, axis: int) -> str:
        unit_scale = np.ones(node.constants[0].dims, np.float32)
        multiplier = node("Reshape", multiplier, [-1] + [1] * (node.rank - 1 - axis))
        product = node("Mul", node("Cast", x, to=onnx.TensorProto.FLOAT), multiplier)
        return apply_quantization("QuantizeLinear", product, unit_scale, zero_point, axis=axis)

    def multiply_by_blocks(*operands: str) -> str:
        n, block_count, block_bytes = node.constants[0].dims
        node.opsets["com.microsoft"] = 1
        sizes = {"N": n, "K": 2 * block_count * block_bytes, "block_size": 2 * block_bytes}
        return node("MatMulNBits", *operands, domain="com.microsoft", accuracy_level=4, **sizes)

    def apply_flip(x: str, axes: list[int]) -> str:
        return node("Slice", x, [-1] * len(axes), [-(2**63)] * len(axes), axes, [-1] * len(axes))

    return {
        **{op: partial(node, name) for op, name in DIRECT_OPS.items()},
        **{
            f"reduce_{name.lower()}": partial(apply_reduction, f"Reduce{name}")
            for name in REDUCTIONS
        },
        **{f"pool{rank}d": apply_pool for rank in (1, 2, 3)},
        **{f"conv{rank}d": partial(convolve, "Conv") for rank in (1, 2, 3)},
        **{f"conv{rank}d_transpose": partial(convolve, "ConvTranspose") for rank in (2, 3)},
        "depthwise_conv2d": partial(convolve, "Depthwise"),
        "primitive_rsqrt": lambda x: node("Reciprocal", node("Sqrt", x)),
        "primitive_mod": partial(node, "Mod", fmod=1),
        "primitive_not_equal": lambda a, b: node("Not", node("Equal", a, b)),
        "primitive_left_shift": partial(node, "BitShift", direction="LEFT"),
        "primitive_right_shift": partial(node, "BitShift", direction="RIGHT"),
        "relu6": lambda x: node("Clip", x, 0.0, 6.0),
        "silu": lambda x: node("Mul", x, node("Sigmoid", x)),
        "gelu": lambda x, approximate: node(
            "Gelu", x, approximate="tanh" if approximate else "none"
        ),
        "scale": lambda x, scale, bias: node("Add", node("Mul", x, scale), bias),
        "clip": lambda x, low, high: node("Clip", x, low, high),
        "cast": lambda x, dtype: node("Cast", x, to=get_element_type(dtype)),
        "quantize": partial(apply_quantization, "QuantizeLinear"),
        "dequantize": partial(apply_quantization, "DequantizeLinear"),
        "requantize": requantize,
        "quantized_matmul": multiply_by_blocks,
        "argmax": partial(node, "ArgMax", keepdims=0),
        "argmin": partial(node, "ArgMin", keepdims=0),
        "cumsum": lambda x, axis: node("CumSum", x, axis),
        "random_uniform": partial(generate_random, "RandomUniform"),
        "random_normal": partial(generate_random, "RandomNormal"),
        "fft": partial(node, "DFT"),
        "rfft": lambda x: node("DFT", node("Unsqueeze", x, [-1]), onesided=1),
        "irfft": lambda x, length: node(
            "Squeeze", node("DFT", x, length, inverse=1, onesided=1), [-1]
        ),
        "topk": lambda x, k, axis: node("TopK", x, [k], axis=axis),
        "transpose": lambda x, order: node("Transpose", x, perm=order),
        "primitive_broadcast_to": lambda x, out_shape: node("Expand", x, out_shape),
        "tile": lambda x, repeats: node("Tile", x, repeats),
        "flip": apply_flip,
        "slice": lambda x, axes, starts, ends, strides: node(
            "Slice", x, starts, ends, axes, strides
        ),
        "pad": lambda x, before, after, mode: node("Pad", x, before + after, mode=mode),
        "scatter_elements": lambda *operands, axis, reduction: node(
            "ScatterElements", *operands, axis=axis, reduction=reduction.replace("replace", "none")
        ),
        "one_hot": lambda x, depth: node("OneHot", x, depth, np.array([0, 1], np.float32)),
        "nonzero": lambda x: node("Transpose", node("NonZero", x)),
        "non_max_suppression": suppress_boxes,
        "roi_align": partial(node, "RoiAlign"),
        "roi_pool": pool_regions,
        "resize": apply_resize,
    }


def serialise_model(case: Case) -> bytes:
    graph = GraphBuilder(case.inputs[0].dtype, case.inputs[0].ndim)
    inputs = [
        helper.make_tensor_value_info(
            f"x{i}", get_element_type(x.dtype), case.get_declared_shape(x)
        )
        for i, x in enumerate(case.inputs)
    ]
    result = case.build_function(build_op_mapping(graph), graph.add_constant)(
        *(value_info.name for value_info in inputs)
    )
    outputs = [helper.make_empty_tensor_value_info(result)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "case", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in graph.opsets.items()],
        ir_version=9,
    )
    return bytes(model.SerializeToString())


def export(case: Case, directory: Path) -> None:
    (directory / "model.onnx").write_bytes(serialise_model(case))


def create_session(case: Case, threads: int) -> Any:  # noqa: ANN401
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Fatal only: it is expected to reject many types.
    return onnxruntime.InferenceSession(serialise_model(case), options, ["CPUExecutionProvider"])


def load(case: Case, threads: int) -> Runnable:
    """Binds the inputs and the output before timing, as for Kiln."""
    if case.instructions[0].op.endswith("fft") and case.inputs[0].size > MAX_TRANSFORM_SIZE:
        raise RuntimeError(f"not timed above {MAX_TRANSFORM_SIZE} elements")
    session = create_session(case, threads)
    binding = session.io_binding()
    for i, x in enumerate(case.inputs):
        binding.bind_cpu_input(f"x{i}", copy_aligned(x))
    binding.bind_output(session.get_outputs()[0].name)
    return Runnable(
        partial(session.run_with_iobinding, binding), lambda _: binding.copy_outputs_to_cpu()[0]
    )
