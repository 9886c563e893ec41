"""Conversion between NumPy arrays and Kiln tensors."""

import importlib
import reprlib
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kiln._api import CData
from kiln._native import ffi, get_address_range, is_bindable, lib

Array: TypeAlias = NDArray[Any]

DTYPE_CODES = {
    "bool": lib.KILN_BOOL,
    "int8": lib.KILN_I8,
    "uint8": lib.KILN_U8,
    "int16": lib.KILN_I16,
    "int32": lib.KILN_I32,
    "int64": lib.KILN_I64,
    "float16": lib.KILN_F16,
    "bfloat16": lib.KILN_BF16,
    "float32": lib.KILN_F32,
    "float64": lib.KILN_F64,
}
DTYPE_NAMES = {code: name for name, code in DTYPE_CODES.items()}
LITERAL_TYPES = (int, float, np.generic, list, tuple)


def parse_dtype(dtype: DTypeLike) -> int:
    """NumPy does not know bfloat16 by name until ml_dtypes is imported."""
    is_bf16 = isinstance(dtype, str) and dtype == "bfloat16"
    return get_dtype_code(get_numpy_dtype(lib.KILN_BF16) if is_bf16 else np.dtype(dtype))


@cache
def get_dtype_code(dtype: np.dtype[Any]) -> int:
    name = dtype.name
    if name not in DTYPE_CODES:
        raise TypeError(f"Kiln has no type {name}; it has {', '.join(DTYPE_CODES)}")
    return int(DTYPE_CODES[name])


@cache
def get_numpy_dtype(code: int) -> np.dtype[Any]:
    if code == lib.KILN_BF16:
        importlib.import_module("ml_dtypes")  # Registers the dtype with NumPy.
    return np.dtype(DTYPE_NAMES[code])


def as_shared_array(value: Any) -> Array:  # noqa: ANN401
    """Returns an array or another library's tensor as an ndarray that shares its memory."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray) and isinstance(
        value, np.ma.MaskedArray
    ):  # np.ma loads lazily.
        raise TypeError("Kiln would ignore a masked array's mask: fill the array first")
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    array = np.from_dlpack(value)
    if array.flags.owndata and array.size:  # NumPy allocates if the data pointer is NULL.
        raise ValueError(f"the {array.dtype}{list(array.shape)} tensor has no memory")
    return array


def is_readable_in_place(array: Array, allow_strided: bool) -> bool:
    """Whether C can read `array` without a copy. Only a context supports `allow_strided`."""
    return (
        array.dtype.isnative and (allow_strided or array.flags.c_contiguous) and is_bindable(array)
    )


def is_literal(value: object) -> bool:
    """Whether `value` is a number or a list of numbers, whose dtype depends on its use."""
    return isinstance(value, LITERAL_TYPES)


def convert_literal(value: object, dtype: np.dtype[Any]) -> Array:
    """Converts a literal to `dtype`. Raises ValueError if an integer or bool type changes it."""
    source = np.asarray(value)
    if not np.can_cast(source.dtype, np.float64, "same_kind"):
        raise TypeError(f"{reprlib.repr(value)} does not consist of numbers of a supported type")
    with np.errstate(invalid="ignore"):
        array = source.astype(dtype, order="C")
    if dtype.kind in "biu" and (array != source).any():
        raise ValueError(f"{dtype} cannot hold {source[array != source][0]}")
    return array


def get_pointer(array: Array) -> CData:
    """Returns the address of the first element of `array`, whose strides must be positive."""
    return ffi.cast("void *", get_address_range(array)[0])


def make_tensor(array: Array) -> CData:
    """Returns a kiln_tensor on `array`, which must stay alive while C reads it."""
    shape = (array.ndim, array.shape[: lib.KILN_MAX_DIMS])  # C rejects a rank above the limit.
    return ffi.new("kiln_tensor *", (get_dtype_code(array.dtype), shape, get_pointer(array)))
