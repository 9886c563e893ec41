"""Runs the cases in JAX, where XLA compiles each for one static shape."""

from functools import partial

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp

from bench.ops.case import Case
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
)
from bench.worker import Runnable

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def wrap_reduction(function: OpFunction, keeps_dtype: bool = False) -> OpFunction:
    """`keeps_dtype` is for a `function` that would otherwise widen integers."""
    return lambda x, axes, keep_dim=False: function(
        x, tuple(axes), keepdims=keep_dim, **{"dtype": x.dtype} if keeps_dtype else {}
    )


def normalise(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return (x - mean) * lax.rsqrt(variance + 1e-5) * scale + bias


def apply_top_k(x: Tensor, k: int, axis: int) -> Tensor:
    return jnp.moveaxis(lax.top_k(jnp.moveaxis(x, axis, -1), k)[0], -1, axis)


def apply_scatter(x: Tensor, index: tuple[Tensor, ...], updates: Tensor, reduction: str) -> Tensor:
    return x.at[index].add(updates) if reduction == "add" else x.at[index].set(updates)


def apply_scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str
) -> Tensor:
    index = list(jnp.indices(indices.shape, sparse=True))
    index[axis] = indices
    return apply_scatter(x, tuple(index), updates, reduction)


def apply_pool(
    x: Tensor,
    pool_type: str,
    kernel_size: list[int],
    stride_size: list[int],
    padding_size: list[int],
) -> Tensor:
    window = (1, 1, *kernel_size), (1, 1, *stride_size), [(n, n) for n in (0, 0, *padding_size)]
    if pool_type == "avg":
        counts = lax.reduce_window(jnp.ones((1, 1, *x.shape[2:]), x.dtype), 0.0, lax.add, *window)
        return lax.reduce_window(x, 0.0, lax.add, *window) / counts
    lowest = (
        {"f": -np.inf, "b": False}.get(x.dtype.kind)
        if x.dtype.kind in "fb"
        else np.iinfo(x.dtype).min
    )
    return lax.reduce_window(x, np.array(lowest, x.dtype), lax.max, *window)


def apply_resize(x: Tensor, shape: list[int], mode: str, **_nearest_attributes: str) -> Tensor:
    """jax.image.resize rounds nearest-neighbour coordinates differently, so that mode gathers."""
    if mode != "nearest":
        return jax.image.resize(x, shape, mode, antialias=False)
    for axis in (3, 2):
        scale = np.float32(x.shape[axis] / shape[axis])
        x = jnp.take(x, (np.arange(shape[axis], dtype=np.float32) * scale).astype(np.int32), axis)
    return x


def convolve(x: Tensor, w: Tensor, stride: list[int], padding: list[int]) -> Tensor:
    pads, groups = [(n, n) for n in padding], x.shape[1] // w.shape[1]
    return lax.conv_general_dilated(x, w, stride, pads, feature_group_count=groups)


def convolve_transposed(x: Tensor, w: Tensor, stride: list[int], padding: list[int]) -> Tensor:
    pads = [(kernel_size - 1 - n,) * 2 for kernel_size, n in zip(w.shape[2:], padding, strict=True)]
    w = jnp.flip(w, tuple(range(2, w.ndim))).swapaxes(0, 1)
    return lax.conv_general_dilated(x, w, [1] * len(stride), pads, stride)


def generate_bits(seed: Tensor, dtype: np.dtype[np.generic], shape: list[int]) -> Tensor:
    return jax.random.bits(jax.random.key(seed), shape, f"u{dtype.name}").view(dtype)


def join_parts(x: Tensor) -> Tensor:
    return lax.complex(x[..., 0], x[..., 1])


def split_parts(x: Tensor) -> Tensor:
    return jnp.stack([x.real, x.imag], -1)


def quantize(
    rescale: OpFunction, x: Tensor, scale: Tensor, zero_point: Tensor, axis: int
) -> Tensor:
    limits = np.iinfo(zero_point.dtype)
    y = jnp.round(rescale(x.astype(np.float32), align_with_axis(scale, x, axis)))
    y += align_with_axis(zero_point, x, axis)
    return jnp.clip(y, limits.min, limits.max).astype(zero_point.dtype)


def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    centered = x.astype(np.float32) - align_with_axis(zero_point, x, axis)
    return centered * align_with_axis(scale, x, axis)


OP_MAPPING: dict[str, OpFunction] = {
    **map_functions(jnp, f"{TRANSCENDENTAL} {LOGICAL} {BITWISE} {COMPARISONS}"),
    **map_functions(
        jnp,
        "negative abs sign floor ceil trunc round_even:round log2 log10 isnan isfinite isinf add "
        "multiply subtract floor_divide floor_mod:mod power less equal left_shift right_shift "
        "select:where matmul argmax argmin",
    ),
    **map_functions(jax.nn, "relu relu6 leaky_relu sigmoid silu hard_swish gelu softmax"),
    **map_functions(lax, "rsqrt erf erfc round mod:rem"),
    **{
        f"reduce_{name}": wrap_reduction(getattr(jnp, name))
        for name in ("min", "max", "mean", "any", "all")
    },
    **{
        f"reduce_{name}": wrap_reduction(getattr(jnp, name), keeps_dtype=True)
        for name in ("sum", "prod")
    },
    **dict.fromkeys(("pool1d", "pool2d", "pool3d"), apply_pool),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "depthwise_conv2d"), convolve),
    **dict.fromkeys(("conv2d_transpose", "conv3d_transpose"), convolve_transposed),
    "primitive_divide": lambda a, b: lax.div(*jnp.broadcast_arrays(a, b)),
    "hard_sigmoid": lambda x: jnp.clip(x * 0.2 + 0.5, 0, 1),
    "scale": lambda x, scale, bias: x * int(scale) + int(bias),
    "clip": lambda x, low, high: jnp.clip(x, int(low), int(high)),
    "cast": lambda x, dtype: x.astype(dtype),
    "bitcast": lambda x, dtype: x.view(dtype),
    "quantize": partial(quantize, jnp.divide),
    "requantize": partial(quantize, jnp.multiply),
    "dequantize": dequantize,
    "unpack_int4": lambda x: jnp.stack([x << 4 >> 4, x >> 4], -1).reshape(*x.shape[:-1], -1),
    "cumsum": lambda x, axis: jnp.cumsum(x, axis, x.dtype),
    "random_bits": generate_bits,
    "random_uniform": lambda seed, **result: jax.random.uniform(jax.random.key(seed), **result),
    "random_normal": lambda seed, **result: jax.random.normal(jax.random.key(seed), **result),
    "fft": lambda x, inverse: split_parts(
        (jnp.fft.ifft if inverse else jnp.fft.fft)(join_parts(x))
    ),
    "rfft": lambda x: split_parts(jnp.fft.rfft(x)),
    "irfft": lambda x, length: jnp.fft.irfft(join_parts(x), length),
    "topk": apply_top_k,
    "layer_norm": lambda x, scale, bias: normalise(
        x, scale, bias, x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
    ),
    "batchnorm": lambda x, *vectors: normalise(x, *(vector[:, None, None] for vector in vectors)),
    "transpose": lambda x, order: x.transpose(order),
    "concat": lambda *inputs, axis: jnp.concatenate(inputs, axis),
    "primitive_broadcast_to": lambda x, out_shape: jnp.broadcast_to(x, out_shape),
    "tile": lambda x, repeats: jnp.tile(x, repeats),
    "flip": lambda x, axes: jnp.flip(x, axes),
    "slice": lambda x, **ranges: x[build_slices(x.ndim, **ranges)],
    "update_slice": lambda x, updates, **ranges: x.at[build_slices(x.ndim, **ranges)].set(updates),
    "pad": lambda x, before, after, mode: jnp.pad(x, [*zip(before, after, strict=True)], mode),
    "gather": lambda x, indices, axis: jnp.take(x, indices, axis, mode="clip"),
    "gather_elements": lambda x, indices, axis: jnp.take_along_axis(x, indices, axis, "clip"),
    "gather_nd": lambda x, tuples: x[tuple(tuples.T)],
    "scatter": lambda x, indices, updates, axis, reduction: apply_scatter(
        x, (*[slice(None)] * axis, indices), updates, reduction
    ),
    "scatter_elements": apply_scatter_elements,
    "scatter_nd": lambda x, tuples, updates: apply_scatter(x, tuple(tuples.T), updates, "replace"),
    "one_hot": lambda x, depth: jax.nn.one_hot(x.astype(jnp.int32), depth, dtype=jnp.float32),
    "resize": apply_resize,
}


def load(case: Case, _threads: int) -> Runnable:
    """XLA uses one thread for each processor in the process's affinity mask."""
    inputs = [jnp.asarray(x) for x in case.inputs]
    compiled = partial(jax.jit(case.build_function(OP_MAPPING, jnp.asarray)), *inputs)
    return Runnable(lambda: compiled().block_until_ready())
