"""The cases as TensorFlow graphs, for Kiln's importer."""

from pathlib import Path

import tensorflow as tf

from bench.ops.case import Case
from bench.ops.op_mapping import (
    COMPARISONS,
    TRANSCENDENTAL,
    OpFunction,
    Tensor,
    build_slices,
    map_functions,
    map_reductions,
)


def apply_pad(x: Tensor, before: list[int], after: list[int], mode: str = "constant") -> Tensor:
    return tf.pad(x, [*zip(before, after, strict=True)], mode)


def wrap_convolution(function: OpFunction, filter_order: list[int]) -> OpFunction:
    def convolve(x: Tensor, w: Tensor, stride: list[int], padding: list[int]) -> Tensor:
        pads = [[n, n] for n in (0, 0, *padding)]
        return function(x, tf.transpose(w, filter_order), [1, 1, *stride], pads, "NCHW")

    return convolve


def apply_pool(x: Tensor, pool_type: str, **window: list[int]) -> Tensor:
    kernel_size, strides, padding = window.values()
    are_sizes_odd = all(size % 2 for size in x.shape[2:])
    assert not any(padding) or strides[0] == 1 or are_sizes_odd, (
        f"SAME pads one side only for shape {x.shape} and strides {strides}"
    )
    function = tf.nn.max_pool2d if pool_type == "max" else tf.nn.avg_pool2d
    return function(x, kernel_size, strides, "SAME" if any(padding) else "VALID", "NCHW")


def apply_top_k(x: Tensor, k: int, axis: int) -> Tensor:
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    return tf.transpose(tf.math.top_k(tf.transpose(x, order), k)[0], order)


def apply_layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keepdims=True), bias, scale, 1e-5)


OP_MAPPING: dict[str, OpFunction] = {
    **map_functions(tf.math, f"{TRANSCENDENTAL} {COMPARISONS}"),
    **map_functions(
        tf.math,
        "negative abs sign floor ceil round_even:round rsqrt erf erfc isnan:is_nan "
        "isfinite:is_finite isinf:is_inf logical_not logical_and logical_or add multiply subtract "
        "floor_divide:floordiv "
        "floor_mod:floormod power:pow less equal sigmoid argmax argmin cumsum",
    ),
    **map_functions(
        tf.bitwise, "bitwise_not:invert bitwise_and bitwise_or bitwise_xor left_shift right_shift"
    ),
    **map_functions(tf.nn, "relu relu6 silu gelu softmax"),
    **map_functions(
        tf,
        "mod:truncatemod select:where matmul gather gather_nd nonzero:where "
        "one_hot scatter_nd:tensor_scatter_nd_update",
    ),
    **map_reductions(
        tf, "reduce_sum reduce_prod reduce_min reduce_max reduce_mean reduce_any reduce_all"
    ),
    "primitive_divide": lambda a, b: (
        tf.realdiv(a, b) if a.dtype.is_floating else tf.truncatediv(a, b)
    ),
    "scale": lambda x, scale, bias: x * int(scale) + int(bias),
    "clip": lambda x, low, high: tf.clip_by_value(x, int(low), int(high)),
    "cast": tf.cast,
    "topk": apply_top_k,
    "layer_norm": apply_layer_norm,
    "batchnorm": lambda *operands: tf.compat.v1.nn.fused_batch_norm(*operands, 1e-5, "NCHW", False)[
        0
    ],
    "transpose": lambda x, order: tf.transpose(x, order),
    "concat": lambda *inputs, axis: tf.concat(inputs, axis),
    "primitive_broadcast_to": lambda x, out_shape: tf.broadcast_to(x, out_shape),
    "tile": lambda x, repeats: tf.tile(x, repeats),
    "flip": lambda x, axes: tf.reverse(x, axes),
    "slice": lambda x, **ranges: x[build_slices(len(x.shape), **ranges)],
    "pad": apply_pad,
    "pool2d": apply_pool,
    "conv2d": wrap_convolution(tf.nn.conv2d, [2, 3, 1, 0]),
    "depthwise_conv2d": wrap_convolution(tf.nn.depthwise_conv2d, [2, 3, 0, 1]),
}


def export(case: Case, directory: Path) -> None:
    with tf.Graph().as_default() as graph:
        inputs = [
            tf.compat.v1.placeholder(
                x.dtype,
                [n if isinstance(n, int) else None for n in case.get_declared_shape(x)],
                f"x{i}",
            )
            for i, x in enumerate(case.inputs)
        ]
        tf.identity(case.build_function(OP_MAPPING, tf.constant)(*inputs), "y")
    pruned = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["y"])
    (directory / "graph.pb").write_bytes(pruned.SerializeToString())
