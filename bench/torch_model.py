"""A Paddle graph as a PyTorch module, so that torch.compile runs the same model and weights.

Only the ops of the benchmark models are supported. Sizes are plain integers, so the trace contains
only the calls of an equivalent hand-written module.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn import functional

from bench.paddle_files import GRAPH_FILE, read_parameters, read_weights, walk_ops

Value = Any
"""A tensor, a number, or a list of either."""


def run_convolution(attrs: SimpleNamespace, x: Value, weight: Value) -> Value:
    padding = "same" if attrs.padding_algorithm == "SAME" else attrs.paddings
    return functional.conv2d(x, weight, None, attrs.strides, padding, attrs.dilations, attrs.groups)


def run_pool(attrs: SimpleNamespace, x: Value, size: Value) -> Value:
    if attrs.adaptive:
        return functional.adaptive_avg_pool2d(x, size)
    function = functional.max_pool2d if attrs.pooling_type == "max" else functional.avg_pool2d
    return function(x, size, attrs.strides, attrs.paddings)


def run_full(attrs: SimpleNamespace) -> Value:
    return int(attrs.value) if "int" in attrs.dtype else attrs.value


def run_hard_sigmoid(attrs: SimpleNamespace, x: Value) -> Value:
    if math.isclose(attrs.slope, 1 / 6, rel_tol=1e-6):
        return functional.hardsigmoid(x)
    return (x * attrs.slope + attrs.offset).clamp(0, 1)


def run_slice(attrs: SimpleNamespace, x: Value, starts: Value, ends: Value) -> Value:
    index = {
        axis: start if axis in attrs.decrease_axis else slice(start, end)
        for axis, start, end in zip(attrs.axes, starts, ends, strict=True)
    }
    if isinstance(x, list):
        return x[index[0]]
    return x[tuple(index.get(axis, slice(None)) for axis in range(x.dim()))]


def run_unsqueeze(_: SimpleNamespace, x: Value, axes: Value) -> Value:
    for axis in axes:
        x = x.unsqueeze(axis)
    return x


def run_scale(attrs: SimpleNamespace, x: Value, factor: Value) -> Value:
    x = x if factor == 1 else x * factor
    return x + attrs.bias if attrs.bias else x


OPS: dict[str, Callable[..., Value]] = {
    "abs": lambda attrs, x: x.abs(),
    "add": lambda attrs, x, y: x + y,
    "assign": lambda attrs, x: x,
    "batch_norm_": lambda attrs, x, *statistics: functional.batch_norm(
        x, *statistics, eps=attrs.epsilon
    ),
    "cast": lambda attrs, x: x.to(getattr(torch, attrs.dtype)),
    "combine": lambda attrs, *values: list(values),
    "concat": lambda attrs, inputs, axis: torch.cat(inputs, axis),
    "conv2d": run_convolution,
    "conv2d_transpose": lambda attrs, x, w, _: functional.conv_transpose2d(
        x, w, None, attrs.strides, attrs.paddings
    ),
    "depthwise_conv2d": run_convolution,
    "dropout": lambda attrs, x, _, p: x if attrs.mode == "upscale_in_train" else x * (1 - p),
    "fetch": lambda attrs, x: x,
    "flatten": lambda attrs, x: x.flatten(attrs.start_axis, attrs.stop_axis),
    "full": run_full,
    "full_int_array": lambda attrs: attrs.value,
    "gelu": lambda attrs, x: functional.gelu(x),
    "hardsigmoid": run_hard_sigmoid,
    "hardswish": lambda attrs, x: functional.hardswish(x),
    "layer_norm": lambda attrs, x, w, b: functional.layer_norm(x, w.shape, w, b, attrs.epsilon),
    "less_than": lambda attrs, x, y: x < y,
    "matmul": lambda attrs, x, y: x @ (y.transpose(-2, -1) if attrs.transpose_y else y),
    "multiply": lambda attrs, x, y: x * y,
    "nearest_interp": lambda attrs, x, *_: functional.interpolate(x, scale_factor=attrs.scale),
    "pool2d": run_pool,
    "relu": lambda attrs, x: x.relu(),
    "relu6": lambda attrs, x: functional.relu6(x),
    "reshape": lambda attrs, x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape)]),
    "scale": run_scale,
    "shape64": lambda attrs, x: list(x.shape),
    "sigmoid": lambda attrs, x: x.sigmoid(),
    "slice": run_slice,
    "softmax": lambda attrs, x: x.softmax(attrs.axis),
    "squeeze": lambda attrs, x, axes: x.squeeze(axes),
    "stack": lambda attrs, sizes: sizes,
    "swish": lambda attrs, x: functional.silu(x),
    "transpose": lambda attrs, x: x.permute(attrs.perm),
    "unsqueeze": run_unsqueeze,
}


def parse_attribute(attribute: Value) -> Value:
    value = attribute.get("D")
    if not isinstance(value, list):
        return value
    return [item["D"] if isinstance(item, dict) else item for item in value]


def fuse_linear_layers(graph: torch.fx.Graph) -> None:
    """Rewrites x @ weight + bias as aten.linear, for which PyTorch has its fastest kernels."""
    aten = torch.ops.aten
    for node in graph.find_nodes(op="call_function", target=aten.matmul.default):
        x, weight = node.args
        if weight.op != "get_attr":
            continue
        user = next(iter(node.users))
        has_bias = user.target == aten.add.Tensor and getattr(user.args[1], "op", "") == "get_attr"
        last = user if has_bias else node
        with graph.inserting_before(last):
            transposed = graph.call_function(aten.t.default, (weight,))
            operands = (x, transposed, user.args[1] if has_bias else None)
            last.replace_all_uses_with(graph.call_function(aten.linear.default, operands))


def fuse_transposed_biases(graph: torch.fx.Graph) -> None:
    """Folds the bias into each transposed convolution. Inductor fails if it does that itself."""
    aten = torch.ops.aten
    for node in graph.find_nodes(op="call_function", target=aten.conv_transpose2d.input):
        (add,) = node.users
        with graph.inserting_before(add):
            bias = graph.call_function(aten.flatten.using_ints, (add.args[1],))
            operands = (*node.args[:2], bias, *node.args[3:])
            add.replace_all_uses_with(graph.call_function(node.target, operands))


class PaddleGraph(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.ops = list(walk_ops(json.loads((directory / GRAPH_FILE).read_text())["program"]))
        self.weight_indices = {
            parameter.name: i for i, parameter in enumerate(read_parameters(directory / GRAPH_FILE))
        }
        self.weights = torch.nn.ParameterList(map(torch.from_numpy, read_weights(directory)))

    def forward(self, x: Value) -> Value:
        values: dict[int, Value] = {0: None}
        for op in self.ops:
            name = op["#"].split(".")[-1]
            if name == "p":
                values[op["O"]["%"]] = self.weights[self.weight_indices[op["A"][3]]]
                continue
            attributes = SimpleNamespace(
                **{attribute["N"]: parse_attribute(attribute["AT"]) for attribute in op["A"]}
            )
            operands = [values[operand["%"]] for operand in op["I"]]
            result = x if name == "data" else OPS[name](attributes, *operands)
            values[op["O"][0]["%"]] = result
        return result


def trace_model(directory: Path, x: Value) -> Value:
    """Returns the model in `directory`, specialised for the shape of `x`."""
    module = torch.export.export(
        PaddleGraph(directory).requires_grad_(False), (x,), strict=False
    ).module(check_guards=False)
    fuse_linear_layers(module.graph)
    fuse_transposed_biases(module.graph)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module
