"""Element types, sample tensors, and the serialisation of cases, which reference.c describes."""

import json
import zlib
from dataclasses import dataclass, field

import numpy as np

# NumPy has no bf16, so its bits are stored as u16, which Kiln does not have.
NUMPY_TYPES = {
    "bool": np.bool_,
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": np.uint16,
    "f32": np.float32,
    "f64": np.float64,
}
INTEGER_TYPES = ["i8", "u8", "i16", "i32", "i64"]
FLOAT_TYPES = ["f32", "f64"]
NUMERIC_TYPES = FLOAT_TYPES + INTEGER_TYPES
BITWISE_TYPES = ["bool", *INTEGER_TYPES]
ORDERED_TYPES = [*NUMERIC_TYPES, "bool"]
ALL_TYPES = [*ORDERED_TYPES, "f16", "bf16"]
NAN, INF = np.nan, np.inf


def get_type_name(array):
    return next(name for name, dtype in NUMPY_TYPES.items() if array.dtype == dtype)


def convert(values, dtype):
    if dtype != "bf16":
        return np.asarray(values).astype(NUMPY_TYPES[dtype])
    bits = np.asarray(values).astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def widen_half(array):
    """Converts an f16 or bf16 `array` to f32, and returns any other unchanged."""
    if get_type_name(array) == "bf16":
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32) if get_type_name(array) == "f16" else array


def get_extremes(dtype):
    if dtype in BITWISE_TYPES:
        limits = np.iinfo(NUMPY_TYPES["u8" if dtype == "bool" else dtype])
        return convert([limits.min, limits.max], dtype)
    return convert([NAN, INF, -INF, -0.0], dtype)


def sample_integers(shape, low, high, seed=0):
    """Depends only on its arguments, so that adding a case does not change the others."""
    generator = np.random.default_rng(zlib.crc32(repr((shape, low, high, seed)).encode()))
    return generator.integers(low, high, shape)


def sample_small(dtype, shape, seed=0):
    """Returns small integer values, which have short text and exact sums."""
    low, high = {"bool": (0, 2), "u8": (0, 10)}.get(dtype, (-4, 10))
    return convert(sample_integers(shape, low, high, seed), dtype)


def sample_with_extremes(dtype, shape, seed=0):
    """Like `sample_small`, but includes the extremes of `dtype` if `shape` is large enough."""
    array, extremes = sample_small(dtype, shape, seed), get_extremes(dtype)
    if array.size > 2 * len(extremes):
        array.flat[np.arange(len(extremes)) * (array.size // len(extremes)) + 1] = extremes
    return array


def zip_cyclic(types, variants):
    """Zips the lists, cycling the shorter, so that each type and each variant is used."""
    for i in range(max(len(types), len(variants))):
        yield types[i % len(types)], variants[i % len(variants)]


def mark_dynamic(sizes):
    """Marks the integers of an attribute as replaceable by symbols."""
    return [mark_dynamic(size) for size in sizes] if np.ndim(sizes) else f"?{sizes}"


@dataclass
class Case:
    op: str
    operands: list
    results: object  # An array, or a list of them.
    attributes: dict = field(default_factory=dict)
    ulps: float = 0
    scale: float = 0
    signed_zeros: bool = True
    static_axes: dict = field(default_factory=dict)  # By operand, the axes that cannot be dynamic.


def format_tensor(array, static_axes=None):
    array = np.asarray(array)
    prefixes = [
        "" if static_axes is None or axis in static_axes else "?" for axis in range(array.ndim)
    ]
    sizes = ",".join(f"{prefix}{size}" for prefix, size in zip(prefixes, array.shape, strict=True))
    values = widen_half(array).astype(int) if array.dtype == bool else widen_half(array)
    words = [str(value).removesuffix(".0") for value in values.flat]
    period = next((n for n in range(1, len(words)) if words[n:] == words[:-n]), len(words))
    return " ".join([f"{get_type_name(array)}[{sizes}]", *words[:period]])


def write_cases(path, cases):
    lines, tensor_indices = [], {}

    def intern_tensor(text):
        if text not in tensor_indices:
            tensor_indices[text] = len(tensor_indices)
            lines.append(text)
        return tensor_indices[text]

    for case in cases:
        operands = [
            format_tensor(x, case.static_axes.get(i, ())) for i, x in enumerate(case.operands)
        ]
        results = case.results if isinstance(case.results, list) else [case.results]
        line = {
            "op": case.op,
            "in": [intern_tensor(text) for text in operands],
            "with": case.attributes,
            "out": [format_tensor(result) for result in results],
            "ulps": case.ulps,
            "scale": case.scale,
            "any_zero": not case.signed_zeros and "f" in get_type_name(np.asarray(results[0])),
        }
        lines.append({key: value for key, value in line.items() if value})
    texts = (json.dumps(line, separators=(",", ":"), allow_nan=False) for line in lines)
    path.write_text("\n".join(texts) + "\n")
