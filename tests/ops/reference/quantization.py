"""Cases for the ops that convert between f32 and scaled integers."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import numpy.typing as npt

from .cases import INF, NAN, NUMPY_TYPES, Case, convert, sample_integers, sample_small, zip_cyclic

Array = npt.NDArray[Any]
Attributes = dict[str, int]

QUANTIZED_TYPES = ["u8", "i8", "i16"]
SHAPE = (3, 19)
LAYOUTS: list[tuple[tuple[int, ...], Attributes]] = [
    ((), {}),
    ((1,), {"axis": 0}),
    ((19,), {}),
    ((3,), {"axis": 0}),
    ((3, 1), {}),
]
"""The shape of the parameters of a tensor of SHAPE, and the attributes that go with it."""
BLOCK_LAYOUTS = [((3, 5), {"block_size": 4}), ((2, 19), {"axis": -2, "block_size": 2})]


def expand_parameter(parameter: Array, attributes: Attributes) -> Array:
    """Returns `parameter` with a shape that broadcasts to SHAPE."""
    axis = attributes.get("axis", -1)
    if "block_size" in attributes:
        return parameter.take(np.arange(SHAPE[axis]) // attributes["block_size"], axis)
    return parameter[:, None] if parameter.ndim == 1 and axis == 0 else parameter


def sample_scales(shape: tuple[int, ...]) -> Array:
    return convert(sample_integers(shape, 3, 40) / 70, "f32")


def sample_full_range(dtype: str, shape: tuple[int, ...]) -> Array:
    limits = np.iinfo(NUMPY_TYPES[dtype])
    values = sample_integers(shape, limits.min, limits.max + 1)
    values.flat[:2] = limits.min, limits.max
    return convert(values, dtype)


def saturate(values: Array, dtype: str, is_int4: bool = False) -> Array:
    """NaN gives the lowest value."""
    limits = np.iinfo(NUMPY_TYPES[dtype])
    low, high = (limits.min // 16, limits.max // 16) if is_int4 else (limits.min, limits.max)
    return convert(np.clip(np.where(np.isnan(values), low, values), low, high), dtype)


def make_quantize_case(x: Array, scale: Array, zero: Array, dtype: str, **attributes: int) -> Case:
    rounded = np.rint(x / expand_parameter(scale, attributes)).astype(float)
    y = saturate(rounded + expand_parameter(zero, attributes), dtype, "int4" in attributes)
    return Case("quantize", [x, scale, zero], y, attributes)


def list_quantize_cases() -> Iterator[Case]:
    x = convert(sample_integers(SHAPE, -600, 600) / 8, "f32")
    for dtype, (shape, attributes) in zip_cyclic(QUANTIZED_TYPES, LAYOUTS + BLOCK_LAYOUTS):
        zero = sample_small(dtype, shape)
        yield make_quantize_case(x, sample_scales(shape), zero, dtype, **attributes)

    # The large values are around those at which an f32 has no fraction, or exceeds an i32.
    large = [63.75, 127.25, 16383.75, 2.0**21, 3 * 2.0**21, 2.0**23, 2.0**30, 3e38, INF]
    ties = [0.25, 0.75, 1.25, 0.24999999, 0.25000003, 3.75]
    edges = convert([NAN, -NAN, *ties, *large, *np.negative(ties + large)], "f32")
    half = convert(0.5, "f32")
    for dtype, zero_point in product(QUANTIZED_TYPES, (0, 3)):
        yield make_quantize_case(edges, half, convert(zero_point, dtype), dtype)
    for dtype in ("u8", "i8"):
        yield make_quantize_case(edges, half, convert(3, dtype), dtype, int4=True)
        shape, attributes = BLOCK_LAYOUTS[0]
        zero = convert(sample_integers(shape, 0, 8), dtype)
        yield make_quantize_case(x / 16, sample_scales(shape), zero, dtype, int4=True, **attributes)


def list_dequantize_cases() -> Iterator[Case]:
    types = [*QUANTIZED_TYPES, "i32"]
    for dtype, (shape, attributes) in zip_cyclic(types, LAYOUTS + BLOCK_LAYOUTS):
        x, scale = sample_full_range(dtype, SHAPE), sample_scales(shape)
        zero = sample_small(dtype, shape)
        difference = x.astype(np.int32) - expand_parameter(zero, attributes)
        y = difference.astype(np.float32) * expand_parameter(scale, attributes)
        yield Case("dequantize", [x, scale, zero], y, attributes)
    x, scale = convert([3, 3, 4, 2, 4], "u8"), convert([-1, INF, INF, INF, NAN], "f32")
    yield Case("dequantize", [x, scale, convert(3, "u8")], (x.astype(np.float32) - 3) * scale)


def make_requantize_case(
    x: Array, multiplier: Array, zero: Array, dtype: str, **attributes: int
) -> Case:
    scaled = x.astype(np.float32).astype(float) * expand_parameter(multiplier, attributes)
    offset = expand_parameter(zero, attributes)
    y = np.rint(scaled) + offset if "round_first" in attributes else np.rint(scaled + offset)
    return Case("requantize", [x, multiplier, zero], saturate(y, dtype), attributes)


def list_requantize_cases() -> Iterator[Case]:
    x = convert(sample_integers(SHAPE, -900, 900), "i32")
    for dtype, (shape, attributes) in zip_cyclic(QUANTIZED_TYPES, LAYOUTS):
        zero = sample_small(dtype, shape)
        yield make_requantize_case(x, sample_scales(shape), zero, dtype, **attributes)

    # 5 * 0.1 and 25 * 0.1 are just above ties, to which a product in f32 would round them.
    sums = convert([-3, -1, 1, 3, 5, 5, 25, -(2**31), 2**31 - 1, 1, -1, 0, 1], "i32")
    multipliers = convert([*[0.5] * 5, 0.1, 0.1, 1, 1, INF, INF, INF, NAN], "f32")
    for dtype, attributes in product(QUANTIZED_TYPES, ({}, {"round_first": True})):
        yield make_requantize_case(sums, multipliers, convert(3, dtype), dtype, **attributes)


def list_int4_cases() -> Iterator[Case]:
    for dtype, shape in product(("u8", "i8"), ((256,), (2, 3, 5), (2, 0))):
        packed = np.arange(np.prod(shape)).reshape(shape) * 37 % 256
        halves = np.stack([packed % 16, packed // 16], -1).reshape(*shape[:-1], 2 * shape[-1])
        y = np.where(halves > 7, halves - 16, halves) if dtype == "i8" else halves
        yield Case("unpack_int4", [convert(packed, dtype)], convert(y, dtype))


def list_quantized_matmul_cases() -> Iterator[Case]:
    """Unless `b` is dequantised from 4 bits, the product is as accurate as that of matmul."""
    a, b = sample_small("f32", (2, 5, 7)) + np.float32(2**-10), sample_small("f32", (7, 19), 1)
    yield Case("quantized_matmul", [a, b], a @ b, signed_zeros=False)
    attributes = {"transpose_a": True, "transpose_b": True}
    yield Case("quantized_matmul", [a.mT, b.mT], a @ b, attributes, signed_zeros=False)


def list_quantization_cases() -> Iterator[Case]:
    yield from list_quantize_cases()
    yield from list_dequantize_cases()
    yield from list_requantize_cases()
    yield from list_int4_cases()
    yield from list_quantized_matmul_cases()
