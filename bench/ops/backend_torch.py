"""Runs the cases in PyTorch. A result that would be a view is copied, as in the other engines."""

from functools import partial

import numpy as np
import torch
import torchvision
from torch.nn import functional

from bench import Array
from bench.ops.case import BF16, Case, copy_aligned
from bench.ops.op_mapping import (
    BITWISE,
    COMPARISONS,
    LOGICAL,
    TRANSCENDENTAL,
    OpFunction,
    Tensor,
    align_with_axis,
    build_slices,
    map_functions,
    map_reductions,
)
from bench.worker import Runnable


def copy_contiguous(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def apply_update_slice(x: Tensor, updates: Tensor, **ranges: list[int]) -> Tensor:
    x = x.clone()
    x[build_slices(x.ndim, **ranges)] = updates
    return x


def apply_pad(x: Tensor, before: list[int], after: list[int], mode: str) -> Tensor:
    widths = [width for pair in reversed([*zip(before, after, strict=True)]) for width in pair]
    if mode == "constant":
        return functional.pad(x, widths)
    while not any(widths[-2:]):
        del widths[-2:]
    return functional.pad(x[None], widths, "replicate" if mode == "edge" else mode)[0]


def reduce_product(x: Tensor, axes: list[int]) -> Tensor:
    for axis in reversed(axes):
        x = x.prod(axis, dtype=x.dtype)
    return x


def apply_pool(x: Tensor, pool_type: str, **window: list[int]) -> Tensor:
    function = getattr(functional, f"{pool_type}_pool{x.ndim - 2}d")
    return function(
        x, *window.values(), **{"count_include_pad": False} if pool_type == "avg" else {}
    )


def apply_resize(x: Tensor, shape: list[int], mode: str, **_nearest_attributes: str) -> Tensor:
    return functional.interpolate(x, shape[2:], mode=mode if mode == "nearest" else f"bi{mode}")


def apply_scatter(
    replace: OpFunction, add: OpFunction, *operands: Tensor, axis: int, reduction: str
) -> Tensor:
    return (add if reduction == "add" else replace)(operands[0], axis, *operands[1:])


def generate_bits(_seed: Tensor, dtype: np.dtype[np.generic], shape: list[int]) -> Tensor:
    x = torch.empty(shape, dtype=getattr(torch, dtype.name))
    return x.random_(torch.iinfo(x.dtype).min, None)


def apply_fft(x: Tensor, inverse: bool) -> Tensor:
    transform = torch.fft.ifft if inverse else torch.fft.fft
    return torch.view_as_real(transform(torch.view_as_complex(x)))


def suppress_boxes(
    boxes: Tensor, scores: Tensor, max_count: int, iou_threshold: float, score_threshold: float
) -> Tensor:
    selections = []
    for class_scores in scores[0]:
        indices = (class_scores > score_threshold).nonzero()[:, 0]
        kept = torchvision.ops.nms(boxes[0, indices], class_scores[indices], iou_threshold)
        selections.append(indices[kept[:max_count]])
    return torch.cat(selections)


def pool_regions(
    function: OpFunction, x: Tensor, boxes: Tensor, images: Tensor, **attributes: int
) -> Tensor:
    """Always in f32, whose rounding decides the bounds of a bin."""
    size = attributes.pop("output_height"), attributes.pop("output_width")
    return function(x.float(), torch.cat([images[:, None], boxes], 1).float(), size, **attributes)


def quantize(
    rescale: OpFunction, x: Tensor, scale: Tensor, zero_point: Tensor, axis: int
) -> Tensor:
    """Always in f32, whose rounding decides ties."""
    limits = torch.iinfo(zero_point.dtype)
    y = rescale(x.float(), align_with_axis(scale.float(), x, axis)).round_()
    y += align_with_axis(zero_point, x, axis)
    return y.clamp_(limits.min, limits.max).to(zero_point.dtype)


def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    return (
        x.float().sub_(align_with_axis(zero_point, x, axis)).mul_(align_with_axis(scale, x, axis))
    )


def unpack_int4(x: Tensor) -> Tensor:
    return torch.stack([x << 4 >> 4, x >> 4], -1).flatten(-2)


def multiply_by_blocks(x: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    return x @ ((unpack_int4(packed) - 8.0) * scales[..., None]).flatten(1).T


def apply_bitcast(x: Tensor, dtype: np.dtype[np.generic]) -> Tensor:
    """Undoes the widening of `compute_expected`."""
    x = x.float() if x.itemsize > dtype.itemsize else x
    return x.view(getattr(torch, dtype.name)).clone()


OP_MAPPING: dict[str, OpFunction] = {
    **map_functions(torch, f"{TRANSCENDENTAL} {LOGICAL} {BITWISE} {COMPARISONS}"),
    **map_functions(
        torch,
        "negative abs sign floor ceil trunc round_even:round rsqrt erf erfc log2 log10 isnan "
        "isfinite isinf add multiply subtract mod:fmod floor_divide floor_mod:remainder power:pow "
        "less equal:eq left_shift:bitwise_left_shift right_shift:bitwise_right_shift select:where "
        "relu sigmoid matmul nonzero conv1d conv2d conv3d conv2d_transpose:conv_transpose2d "
        "conv3d_transpose:conv_transpose3d",
    ),
    **map_functions(functional, "relu6 leaky_relu silu hard_swish:hardswish"),
    **map_reductions(
        torch, "reduce_min:amin reduce_max:amax reduce_mean:mean reduce_any:any reduce_all:all"
    ),
    **dict.fromkeys(("pool1d", "pool2d", "pool3d"), apply_pool),
    "primitive_round": lambda x: (
        (x + 0.5 * x.sign()).trunc() if x.is_floating_point() else x.clone()
    ),
    "primitive_divide": lambda a, b: torch.div(
        a, b, rounding_mode=None if a.is_floating_point() else "trunc"
    ),
    "hard_sigmoid": lambda x: (x * 0.2).add_(0.5).clamp_(0, 1),
    "scale": lambda x, scale, bias: (x * int(scale)).add_(int(bias)),
    "clip": lambda x, low, high: x.clamp(int(low), int(high)),
    "cast": lambda x, dtype: x.to(getattr(torch, dtype.name)),
    "bitcast": apply_bitcast,
    "quantize": partial(quantize, torch.div),
    "requantize": partial(quantize, torch.mul),
    "dequantize": dequantize,
    "unpack_int4": unpack_int4,
    "quantized_matmul": multiply_by_blocks,
    "gelu": lambda x, approximate: functional.gelu(
        x, approximate="tanh" if approximate else "none"
    ),
    "reduce_sum": lambda x, axes: x.sum(axes, dtype=x.dtype),
    "reduce_prod": reduce_product,
    "argmax": lambda x, axis: x.argmax(axis),
    "argmin": lambda x, axis: x.argmin(axis),
    "softmax": lambda x, axis: x.softmax(axis),
    "cumsum": lambda x, axis: x.cumsum(axis, dtype=x.dtype),
    "random_bits": generate_bits,
    "random_uniform": lambda _, dtype, shape: torch.rand(shape, dtype=getattr(torch, dtype.name)),
    "random_normal": lambda _, dtype, shape: torch.randn(shape, dtype=getattr(torch, dtype.name)),
    "fft": apply_fft,
    "rfft": lambda x: torch.view_as_real(torch.fft.rfft(x)),
    "irfft": lambda x, length: torch.fft.irfft(torch.view_as_complex(x), length),
    "topk": lambda x, k, axis: x.topk(k, axis)[0],
    "layer_norm": lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
    "batchnorm": lambda x, scale, bias, *moments: functional.batch_norm(x, *moments, scale, bias),
    "transpose": lambda x, order: copy_contiguous(x.permute(order)),
    "concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "primitive_broadcast_to": lambda x, out_shape: copy_contiguous(x.expand(out_shape)),
    "tile": lambda x, repeats: x.repeat(repeats),
    "flip": lambda x, axes: x.flip(axes),
    "slice": lambda x, **ranges: copy_contiguous(x[build_slices(x.ndim, **ranges)]),
    "update_slice": apply_update_slice,
    "pad": apply_pad,
    "gather": lambda x, indices, axis: x.index_select(axis, indices),
    "gather_elements": lambda x, indices, axis: x.gather(axis, indices),
    "gather_nd": lambda x, tuples: x[tuples.unbind(-1)],
    "scatter": partial(apply_scatter, torch.index_copy, torch.index_add),
    "scatter_elements": partial(apply_scatter, torch.scatter, torch.scatter_add),
    "scatter_nd": lambda x, tuples, updates: x.index_put(tuples.unbind(-1), updates),
    "one_hot": lambda x, depth: torch.zeros(len(x), depth).scatter_(1, x.long()[:, None], 1),
    "non_max_suppression": suppress_boxes,
    "roi_align": partial(pool_regions, partial(torchvision.ops.roi_align, aligned=True)),
    "roi_pool": partial(pool_regions, torchvision.ops.roi_pool),
    "resize": apply_resize,
    "depthwise_conv2d": lambda x, w, **window: torch.conv2d(x, w, groups=len(w), **window),
}


def to_tensor(x: Array) -> Tensor:
    if x.dtype == BF16:
        return to_tensor(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(copy_aligned(x))


def to_array(x: Tensor) -> Array:
    if x.dtype == torch.bfloat16:
        return np.asarray(to_array(x.view(torch.int16)).view(BF16))
    return np.asarray(x.numpy())


def load(case: Case, threads: int, compiled: bool = False) -> Runnable:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    inputs, instruction = [to_tensor(x) for x in case.inputs], case.instructions[0]
    if compiled:
        torch.compiler.reset()
        options = {"cpp_wrapper": True, "freezing": True}
        function = torch.compile(
            case.build_function(OP_MAPPING, to_tensor), fullgraph=True, options=options
        )
    elif len(case.instructions) > 1:
        function = case.build_function(OP_MAPPING, to_tensor)
    else:  # Interpreting the instruction list would take as long as a small op.
        inputs = [inputs[x] if isinstance(x, int) else to_tensor(x) for x in instruction.operands]
        function = partial(OP_MAPPING[instruction.op], **instruction.attributes)
    return Runnable(partial(function, *inputs), to_array)


def compute_expected(case: Case) -> Array:
    """Returns the result of `case`, with f32 operands widened to f64."""

    def to_wide_tensor(x: Array) -> Tensor:
        return to_tensor(x.astype(np.float64) if x.dtype == np.float32 else x)

    return to_array(
        case.build_function(OP_MAPPING, to_wide_tensor)(*map(to_wide_tensor, case.inputs))
    )
