"""Generates each op's operands and attributes. A family is the ops that share a generator."""

import math
from collections.abc import Callable

import numpy as np

from bench import Array
from bench.ops.case import DTYPES, Shape
from bench.ops.case_generator import CaseGenerator

Family = Callable[[CaseGenerator, str], object]
FAMILIES: dict[str, Family] = {}

NOT_TIMED = {
    "constants": "constant fill_constant primitive_const_scalar parameter arange dims_tensor",
    "plain copies": "assign primitive_identity reshape expand_dims squeeze",
    "equivalent to other ops": "elementwise_add elementwise_sub elementwise_mul "
    "elementwise_div stack split "
    "dropout_infer fused_batchnorm_inference fused_meta_batchnorm_inference mul mulbias "
    "layout_transform conv2d_nchwc exact_floor_divide",
    "control": "if else end_if while end_while dims_of array_write set_output_rank",
    "run-time checks": "assert_all check_indices",
    "timed in each random op": "random_key",
}

POSITIVE, UNIT = (0.1, 4.0), (-0.9, 0.9)
DOMAINS = {
    **dict.fromkeys(("sqrt", "rsqrt", "log", "log2", "log10", "power"), POSITIVE),
    **dict.fromkeys(("asin", "acos", "atanh", "tan"), UNIT),
    "acosh": (1.1, 4.0),
    "reduce_prod": (0.999, 1.001),
}
SECOND_OPERAND_DOMAINS = {
    **dict.fromkeys(("divide", "mod", "floor_divide", "floor_mod"), POSITIVE),
    **dict.fromkeys(("left_shift", "right_shift", "power"), (0.01, 0.25)),
}


def register_family(names: str, primitives: str = "") -> Callable[[Family], Family]:
    def register(generate: Family) -> Family:
        for name in names.split() + [f"primitive_{name}" for name in primitives.split()]:
            FAMILIES[name] = generate
        return generate

    return register


def add_operand(
    gen: CaseGenerator, op: str, shape: Shape, domains: dict[str, tuple[float, float]] = DOMAINS
) -> int:
    return gen.add_input(shape, *domains.get(op.removeprefix("primitive_"), (-4, 4)))


def replace_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def sample_axes(gen: CaseGenerator, shape: Shape) -> list[int]:
    return sorted({gen.sample_axis(shape) for _ in range(gen.choose(1, 1, 2, 4))})


def sample_broadcast_shape(gen: CaseGenerator, shape: Shape) -> Shape:
    """Returns `shape` with size 1 along some random axes."""
    axes = sample_axes(gen, shape)
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


# ---- Elementwise


@register_family(
    "round_even relu relu6 leaky_relu sigmoid silu hard_sigmoid hard_swish erfc",
    "negative abs sign floor ceil trunc round sqrt rsqrt exp erf log log2 log10 sin cos tan sinh "
    "cosh tanh asin acos atan asinh acosh atanh isnan isfinite isinf bitwise_not logical_not",
)
def generate_unary(gen: CaseGenerator, op: str) -> None:
    gen.case(op, add_operand(gen, op, gen.sample_shape()))


@register_family("scale clip cast gelu")
def generate_unary_with_attributes(gen: CaseGenerator, op: str) -> None:
    attributes: dict[str, dict[str, object]] = {
        "scale": {"scale": 3.0, "bias": 2.0},
        "clip": {"low": 1.0, "high": 3.0},
        "cast": {"dtype": np.dtype(gen.choose(*sorted(set(DTYPES.values()) - {gen.dtype.name})))},
        "gelu": {"approximate": gen.choose(False, True)},
    }
    gen.case(op, gen.add_input(gen.sample_shape(), 0 if op == "cast" else -4), **attributes[op])


@register_family(
    "add multiply atan2",
    "subtract divide mod floor_divide floor_mod power max min less less_equal "
    "greater greater_equal "
    "equal not_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor "
    "left_shift right_shift",
)
def generate_binary(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    second_shape = gen.choose(shape, sample_broadcast_shape(gen, shape))
    gen.case(
        op, add_operand(gen, op, shape), add_operand(gen, op, second_shape, SECOND_OPERAND_DOMAINS)
    )


@register_family("select")
def generate_select(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    condition = gen.case.add_input(
        gen.make_array(gen.choose(shape, sample_broadcast_shape(gen, shape)), dtype=bool)
    )
    gen.case(op, condition, gen.add_input(shape), gen.add_input(shape))


@register_family("bitcast")
def generate_bitcast(gen: CaseGenerator, op: str) -> None:
    """The operand is not negative, since the bits of a small negative integer are a NaN."""
    size = gen.dtype.itemsize
    if size == 1:
        dtype = np.dtype("int8" if gen.dtype.kind == "u" else "uint8")
    else:
        dtype = np.dtype(f"{'f' if gen.dtype.kind == 'i' else 'i'}{size}")
    gen.case(op, gen.add_input(gen.sample_shape(), 0), dtype=dtype)


# ---- Quantisation

QUANTIZED_TYPES = {
    "quantize": ["i8", "u8", "i16"],
    "dequantize": ["i8", "u8", "i16"],
    "requantize": ["i8", "u8", "i16"],
}
"""The types of each op's zero point."""


@register_family(" ".join(QUANTIZED_TYPES))
def generate_quantization(gen: CaseGenerator, op: str) -> None:
    """The scale and the zero point are scalars, or vectors along an axis."""
    shape = gen.sample_shape()
    axis = gen.sample_axis(shape)
    parameter_shape = gen.choose((), (shape[axis],))
    dtype = {"quantize": np.float32, "requantize": np.int32}.get(op, gen.dtype)
    limit = 200 if op == "requantize" else 4
    gen.case(
        op,
        gen.case.add_input(gen.make_array(shape, -limit, limit, dtype)),
        gen.make_array(parameter_shape, 0.02, 0.05, np.float32),
        gen.make_array(parameter_shape, -1, 1),
        axis=axis,
    )


@register_family("unpack_int4")
def generate_unpack(gen: CaseGenerator, op: str) -> None:
    gen.case(op, gen.add_input(gen.sample_shape()))


@register_family("quantized_matmul")
def generate_quantized_matmul(gen: CaseGenerator, op: str) -> None:
    """The weights are as for MatMulNBits: [n, blocks, bytes of a block], with the zero point 8."""
    block_size = gen.choose(32, 128)
    n, k = gen.sample_factors(gen.element_count, 2)
    block_count = max(k // block_size, 1)
    gen.case.dynamic_axes = min(gen.case.dynamic_axes, 1)
    gen.case(
        op,
        gen.add_input((gen.choose(1, gen.sample_log_uniform(2, 128)), block_count * block_size)),
        gen.random.integers(0, 256, (n, block_count, block_size // 2), np.uint8),
        gen.make_array((n, block_count), 0.02, 0.05),
    )


# ---- Along axes


@register_family("reduce_sum reduce_prod reduce_min reduce_max reduce_mean reduce_any reduce_all")
def generate_reduction(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    gen.case(op, add_operand(gen, op, shape), axes=sample_axes(gen, shape))


@register_family("argmax argmin softmax cumsum")
def generate_axis_op(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    gen.case(op, gen.add_input(shape), axis=gen.sample_axis(shape))


RANDOM_TYPES = {
    "random_bits": ["i32", "i64"],
    "random_uniform": ["f16", "f32", "f64"],
    "random_normal": ["f16", "f32", "f64"],
}
"""The types of each random op's result."""


@register_family(" ".join(RANDOM_TYPES))
def generate_random(gen: CaseGenerator, op: str) -> None:
    """The operand is the seed for an engine whose generator has no state."""
    gen.case(op, gen.add_indices((), 1000), dtype=gen.dtype, shape=list(gen.sample_shape()))


@register_family("fft rfft irfft")
def generate_transform(gen: CaseGenerator, op: str) -> None:
    """The length is arbitrary, or else a common frame size."""
    *batch, length = gen.sample_factors(gen.element_count, gen.sample_integer(1, 2))
    if batch and gen.element_count > 4000 and gen.choose(False, True):
        length = gen.choose(256, 400, 512, 1024, 2048)
        batch = [max(gen.element_count // length, 1)]
    if op == "irfft":
        gen.make_static()
        gen.case(op, gen.add_input((*batch, length // 2 + 1, 2)), length=length)
    elif op == "fft":
        gen.case(op, gen.add_input((*batch, length, 2)), inverse=gen.choose(False, True))
    else:
        gen.case(op, gen.add_input((*batch, length)))


@register_family("topk")
def generate_top_k(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape(1, 3)
    axis = gen.sample_axis(shape)
    gen.case(
        op,
        gen.add_input(shape),
        k=gen.choose(
            gen.sample_log_uniform(1, min(shape[axis], 20)), gen.sample_log_uniform(1, shape[axis])
        ),
        axis=axis,
    )


@register_family("layer_norm")
def generate_layer_norm(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape(2, 3)
    gen.case.dynamic_axes = min(gen.case.dynamic_axes, 1)
    gen.case(op, gen.add_input(shape), gen.make_array(shape[-1:]), gen.make_array(shape[-1:]))


@register_family("batchnorm")
def generate_batchnorm(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape(4, 4)
    gen.case.dynamic_axes = min(gen.case.dynamic_axes, 1)
    gen.case(op, gen.add_input(shape), *(gen.make_array(shape[1:2], *POSITIVE) for _ in range(4)))


# ---- Movement


@register_family("transpose")
def generate_transpose(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape(2)
    while (order := gen.random.permutation(len(shape)).tolist()) == sorted(order):
        continue
    gen.case(op, gen.add_input(shape), order=order)


@register_family("concat")
def generate_concat(gen: CaseGenerator, op: str) -> None:
    count = gen.sample_integer(2, 4)
    gen.element_count //= count
    shape = gen.sample_shape()
    gen.case(
        op,
        *[gen.add_input(shape) for _ in range(count)],
        axis=gen.sample_integer(0, len(shape) - 1),
    )


@register_family("", "broadcast_to")
def generate_broadcast(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape(2)
    gen.make_static()
    gen.case(op, gen.add_input(sample_broadcast_shape(gen, shape)), out_shape=list(shape))


@register_family("tile")
def generate_tile(gen: CaseGenerator, op: str) -> None:
    gen.element_count //= 4
    shape = gen.sample_shape()
    axes = sample_axes(gen, shape)[:2]
    gen.case(
        op,
        gen.add_input(shape),
        repeats=[gen.sample_integer(2, 3) if i in axes else 1 for i in range(len(shape))],
    )


@register_family("flip")
def generate_flip(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    gen.case(op, gen.add_input(shape), axes=sample_axes(gen, shape))


def sample_slice(gen: CaseGenerator, shape: Shape) -> dict[str, list[int]]:
    axes = sample_axes(gen, shape)[:2]
    return {
        "axes": axes,
        "starts": [gen.sample_integer(0, shape[axis] // 3) for axis in axes],
        "ends": [shape[axis] - gen.sample_integer(0, shape[axis] // 3) for axis in axes],
        "strides": [gen.choose(1, 1, 2, 3) for _ in axes],
    }


@register_family("slice")
def generate_slice(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    gen.case.reads_whole_input = False
    gen.case(op, gen.add_input(shape), **sample_slice(gen, shape))


@register_family("update_slice")
def generate_update_slice(gen: CaseGenerator, op: str) -> None:
    shape = update_shape = gen.sample_shape()
    gen.make_static()
    attributes = sample_slice(gen, shape)
    for axis, start, end, stride in zip(*attributes.values(), strict=True):
        update_shape = replace_size(update_shape, axis, len(range(start, end, stride)))
    gen.case(op, gen.add_input(shape), gen.add_input(update_shape), **attributes)


@register_family("pad")
def generate_pad(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape(2)
    axes = sample_axes(gen, shape)[:2]
    before, after = (
        [
            gen.sample_integer(1, min(size - 1, 3)) if i in axes else 0
            for i, size in enumerate(shape)
        ]
        for _ in range(2)
    )
    mode = gen.choose("constant", "constant", "reflect", "edge")
    gen.case(op, gen.add_input(shape), before=before, after=after, mode=mode)


# ---- Indexing by data


@register_family("gather")
def generate_gather(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    axis = gen.sample_axis(shape)
    count = gen.sample_log_uniform(max(shape[axis] / 4, 2), shape[axis])
    gen.case.reads_whole_input = False
    gen.case(op, gen.add_input(shape), gen.add_indices((count,), shape[axis]), axis=axis)


@register_family("gather_elements")
def generate_gather_elements(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    axis = gen.sample_axis(shape)
    gen.case(op, gen.add_input(shape), gen.add_indices(shape, shape[axis]), axis=axis)


def add_distinct_index_tuples(gen: CaseGenerator, shape: Shape) -> tuple[int, Shape]:
    """Adds an input of distinct index tuples that select half of the slices of the leading axes.

    Returns its operand index, and the shape of the selected data.
    """
    tuple_length = gen.sample_integer(1, min(len(shape), 2))
    index_count = math.prod(shape[:tuple_length])
    flat_indices = gen.random.permutation(index_count)[: index_count // 2]
    tuples = np.stack(np.unravel_index(flat_indices, shape[:tuple_length]), -1)
    gen.case.dynamic_axes = min(gen.case.dynamic_axes, 1)
    return gen.case.add_input(tuples), (len(flat_indices), *shape[tuple_length:])


@register_family("gather_nd")
def generate_gather_nd(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    gen.case(op, gen.add_input(shape), add_distinct_index_tuples(gen, shape)[0])


@register_family("scatter_nd")
def generate_scatter_nd(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    x, (tuples, update_shape) = gen.add_input(shape), add_distinct_index_tuples(gen, shape)
    gen.case(op, x, tuples, gen.add_input(update_shape))


@register_family("scatter scatter_elements")
def generate_scatter(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape()
    axis = gen.sample_axis(shape)
    indices = gen.random.permutation(shape[axis])[: shape[axis] // 2]
    update_shape = replace_size(shape, axis, len(indices))
    if op == "scatter_elements":
        axis_indices = indices.reshape(replace_size((1,) * len(shape), axis, -1))
        indices = (
            axis_indices + gen.random.integers(0, shape[axis], replace_size(shape, axis, 1))
        ) % shape[axis]
    reduction = gen.choose(
        "replace", "add" if gen.dtype.kind in "iu" or gen.dtype.itemsize > 2 else "replace"
    )
    gen.case(
        op,
        gen.add_input(shape),
        gen.case.add_input(indices),
        gen.add_input(update_shape),
        axis=axis,
        reduction=reduction,
    )


@register_family("one_hot")
def generate_one_hot(gen: CaseGenerator, op: str) -> None:
    count, depth = gen.sample_shape(2, 2)
    indices = gen.random.integers(0, min(depth, 100), count).astype(gen.dtype)
    gen.case(op, gen.case.add_input(indices), depth=depth)


@register_family("nonzero")
def generate_nonzero(gen: CaseGenerator, op: str) -> None:
    shape = gen.sample_shape(1, 3)
    gen.case(
        op,
        gen.case.add_input(
            gen.make_array(shape) * (gen.random.random(shape) < gen.choose(0.05, 0.5))
        ),
    )


# ---- Detection


def sample_boxes(gen: CaseGenerator, shape: Shape, image_size: float) -> Array:
    low = gen.make_array((*shape, 2), 0, 0.7 * image_size)
    return np.concatenate([low, low + gen.make_array(low.shape, 1, 0.3 * image_size)], -1)


@register_family("non_max_suppression")
def generate_suppression(gen: CaseGenerator, op: str) -> None:
    """The result is the vector of the selected indices. Scores are distinct."""
    class_count = gen.choose(1, 4, 80)
    box_count = min(max(gen.element_count // 4 // class_count, 8), 20_000)
    scores = gen.random.permutation(class_count * box_count) / (class_count * box_count)
    gen.case(
        op,
        gen.case.add_input(sample_boxes(gen, (1, box_count), 600)),
        gen.case.add_input(scores.astype(gen.dtype).reshape(1, class_count, box_count)),
        max_count=gen.choose(100, 1000),
        iou_threshold=gen.choose(0.5, 0.75),
        score_threshold=0.96875 if class_count > 4 else 0.25,
    )


@register_family("roi_align roi_pool")
def generate_region_pooling(gen: CaseGenerator, op: str) -> None:
    channel_count = gen.choose(3, 8) if gen.size_class == "tiny" else gen.choose(24, 64, 256)
    size = max(round((gen.element_count / channel_count) ** 0.5), 6)
    region_count = max(gen.element_count // channel_count // 49, 1)
    gen.case(
        op,
        gen.add_input((1, channel_count, size, size)),
        gen.case.add_input(sample_boxes(gen, (region_count,), size)),
        gen.add_indices((region_count,), 1),
        output_height=7,
        output_width=7,
        **{"sampling_ratio": gen.choose(0, 2)} if op == "roi_align" else {},
    )


# ---- Windows and contractions


def sample_image_shape(gen: CaseGenerator, rank: int, min_size: int = 4) -> Shape:
    """Returns (batch, channels, *spatial sizes), with `rank` spatial axes."""
    batch, channels = (
        gen.choose(1, 1, 2),
        gen.choose(gen.sample_integer(1, 7), gen.sample_log_uniform(4, gen.element_count**0.35)),
    )
    mean_size = gen.sample_factors(gen.element_count / batch / channels, 1)[0] ** (1 / rank)
    gen.case.dynamic_axes = min(gen.case.dynamic_axes, 1)
    return (
        batch,
        channels,
        *(
            max(gen.sample_log_uniform(mean_size / 1.3, mean_size * 1.3), min_size)
            for _ in range(rank)
        ),
    )


@register_family("pool1d pool2d pool3d")
def generate_pool(gen: CaseGenerator, op: str) -> None:
    rank, kernel_size = int(op[4]), gen.choose(2, 3)
    gen.case(
        op,
        gen.add_input(sample_image_shape(gen, rank)),
        pool_type=gen.choose("max", "avg") if gen.dtype.kind == "f" else "max",
        kernel_size=[kernel_size] * rank,
        stride_size=[gen.choose(1, 2, 2)] * rank,
        padding_size=[gen.sample_integer(0, kernel_size - 2)] * rank,
    )


@register_family("resize")
def generate_resize(gen: CaseGenerator, op: str) -> None:
    factor = gen.choose(2.0, 0.5, gen.random.uniform(0.4, 2.5))
    gen.element_count = round(gen.element_count / max(factor, 1) ** 2)
    shape = sample_image_shape(gen, 2)
    gen.make_static()
    mode = (
        gen.choose("nearest", "linear", "cubic")
        if gen.dtype.name in ("float32", "float64")
        else "nearest"
    )
    sizes = [*shape[:2], *(round(size * factor) for size in shape[2:])]
    nearest_attributes = (
        {"coordinates": "asymmetric", "rounding": "down"} if mode == "nearest" else {}
    )
    gen.case(op, gen.add_input(shape), shape=sizes, mode=mode, **nearest_attributes)


@register_family("matmul")
def generate_matmul(gen: CaseGenerator, op: str) -> None:
    batch = gen.choose((), (), (gen.sample_integer(2, 12),))
    m, k, n = gen.sample_factors((gen.element_count / math.prod(batch)) ** 1.2, 3)
    n = gen.choose(n, n, gen.sample_integer(1, 7))
    a = gen.add_input((*batch, m, k))
    if gen.choose(False, True):
        gen.case.dynamic_axes = min(gen.case.dynamic_axes, 1)
        gen.case(op, a, gen.make_array((k, n)))
    else:
        gen.case(op, a, gen.add_input((*batch, k, n)))


@register_family("conv1d conv2d conv3d depthwise_conv2d conv2d_transpose conv3d_transpose")
def generate_convolution(gen: CaseGenerator, op: str) -> None:
    rank = int(op[op.index("conv") + 4])
    gen.element_count //= 8
    shape, kernel_size = sample_image_shape(gen, rank), gen.choose(1, 3, 3, 5 if rank < 3 else 2)
    output_channels = gen.choose(shape[1], gen.sample_log_uniform(2, 2 * shape[1] + 16))
    channels = (shape[1], output_channels) if "transpose" in op else (output_channels, shape[1])
    filter_shape = (*((shape[1], 1) if "depthwise" in op else channels), *[kernel_size] * rank)
    window = {"stride": [gen.choose(1, 1, 2)] * rank, "padding": [(kernel_size - 1) // 2] * rank}
    gen.case(op, gen.add_input(shape), gen.make_array(filter_shape), **window)
