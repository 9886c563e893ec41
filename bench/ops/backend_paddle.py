"""The cases as Paddle models, for Kiln's importer."""

from pathlib import Path

import paddle
from paddle.nn import functional

from bench import Array
from bench.ops.case import Case
from bench.ops.op_mapping import (
    BITWISE,
    COMPARISONS,
    LOGICAL,
    TRANSCENDENTAL,
    OpFunction,
    Tensor,
    map_functions,
    map_reductions,
)

paddle.enable_static()


def apply_pool(x: Tensor, pool_type: str, **window: list[int]) -> Tensor:
    return getattr(functional, f"{pool_type}_pool{x.ndim - 2}d")(x, *window.values())


def apply_divide(a: Tensor, b: Tensor) -> Tensor:
    assert paddle.is_floating_point(a), f"Paddle divides {a.dtype} operands in floating point"
    return a / b


def apply_pad(x: Tensor, before: list[int], after: list[int], mode: str) -> Tensor:
    widths = [width for pair in zip(before, after, strict=True) for width in pair]
    assert mode == "constant", f"mode {mode} pads only the spatial axes in Paddle"
    return functional.pad(x, widths)


OP_MAPPING: dict[str, OpFunction] = {
    **map_functions(paddle, f"{TRANSCENDENTAL} {LOGICAL} {BITWISE}"),
    **map_functions(paddle, COMPARISONS.replace("greater ", "greater:greater_than ")),
    **map_functions(
        paddle,
        " abs sign floor ceil trunc rsqrt erf log2 log10 isnan isfinite isinf add "
        "multiply subtract floor_divide floor_mod:remainder power:pow less:less_than equal "
        "left_shift:bitwise_left_shift right_shift:bitwise_right_shift select:where scale matmul "
        "argmax argmin gather_nd nonzero",
    ),
    **map_functions(
        functional,
        "relu relu6 leaky_relu sigmoid silu hard_swish:hardswish gelu softmax "
        "conv1d conv2d conv3d "
        "conv2d_transpose",
    ),
    **map_reductions(
        paddle,
        "reduce_min:min reduce_max:max reduce_mean:mean reduce_prod:prod "
        "reduce_any:any reduce_all:all",
    ),
    **dict.fromkeys(("pool1d", "pool2d", "pool3d"), apply_pool),
    "primitive_divide": apply_divide,
    "hard_sigmoid": lambda x: functional.hardsigmoid(x, 0.2),
    "clip": lambda x, low, high: paddle.clip(x, low, high),
    "cast": lambda x, dtype: paddle.cast(x, dtype.name),
    "reduce_sum": lambda x, axes: paddle.sum(x, axes, x.dtype),
    "cumsum": lambda x, axis: paddle.cumsum(x, axis, x.dtype),
    "primitive_negative": lambda x: paddle.scale(x, -1),
    "topk": lambda x, k, axis: paddle.topk(x, k, axis)[0],
    "layer_norm": lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
    "batchnorm": lambda x, scale, bias, *moments: functional.batch_norm(x, *moments, scale, bias),
    "transpose": lambda x, order: paddle.transpose(x, order),
    "concat": lambda *inputs, axis: paddle.concat(list(inputs), axis),
    "primitive_broadcast_to": lambda x, out_shape: paddle.expand(x, out_shape),
    "tile": lambda x, repeats: paddle.tile(x, repeats),
    "flip": lambda x, axes: paddle.flip(x, axes),
    "slice": paddle.strided_slice,
    "update_slice": paddle.slice_scatter,
    "pad": apply_pad,
    "gather": lambda x, indices, axis: paddle.index_select(x, indices, axis),
    "gather_elements": lambda x, indices, axis: paddle.take_along_axis(x, indices, axis, False),
    "scatter_elements": lambda *operands, axis, reduction: paddle.put_along_axis(
        *operands, axis, reduction.replace("replace", "assign"), broadcast=False
    ),
    "one_hot": lambda x, depth: functional.one_hot(x, depth),
    "resize": lambda x, shape, mode, **_nearest_attributes: functional.interpolate(
        x, shape[2:], mode=mode if mode == "nearest" else f"bi{mode}"
    ),
    "depthwise_conv2d": lambda x, w, **window: functional.conv2d(x, w, groups=w.shape[0], **window),
}


def create_parameter(x: Array) -> Tensor:
    initializer = paddle.nn.initializer.Assign(x)
    return paddle.create_parameter(list(x.shape), x.dtype.name, default_initializer=initializer)


def export(case: Case, directory: Path) -> None:
    static = paddle.static
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup), static.scope_guard(static.Scope()):
        inputs = [
            static.data(
                f"x{i}",
                [n if isinstance(n, int) else -1 for n in case.get_declared_shape(x)],
                x.dtype.name,
            )
            for i, x in enumerate(case.inputs)
        ]
        result = case.build_function(OP_MAPPING, create_parameter)(*inputs)
        executor = static.Executor(paddle.CPUPlace())
        executor.run(startup)
        static.save_inference_model(str(directory / "inference"), inputs, [result], executor)
