"""OrtValue and IOBinding, which hold NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kiln._arrays import Array, get_numpy_dtype
from kiln._native import ffi, lib
from kiln.onnxruntime._declarations import ELEMENT_TYPE_CODES, format_tensor_type
from kiln.onnxruntime.capi import onnxruntime_pybind11_state as errors

ElementType = DTypeLike | int
NUMPY_NAMES_BY_CODE = {code: name for name, code in ELEMENT_TYPE_CODES.items()}


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise errors.NotImplemented(f"device_type is {device_type!r}, but Kiln has only 'cpu'")


def parse_element_type(element_type: ElementType) -> np.dtype[Any]:
    """`element_type` is NumPy's, or ONNX's code."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in NUMPY_NAMES_BY_CODE:
        raise errors.NotImplemented(f"element_type is {element_type}, which Kiln lacks")
    name = NUMPY_NAMES_BY_CODE[element_type]
    return get_numpy_dtype(lib.KILN_BF16) if name == "bfloat16" else np.dtype(name)


def wrap_memory(address: int, element_type: ElementType, shape: Sequence[int]) -> Array:
    """Returns an array on the caller's memory, which the caller must keep valid."""
    dtype = parse_element_type(element_type)
    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count == 0:
        return np.empty(shape, dtype)
    if not address:
        raise errors.InvalidArgument(f"buffer_ptr is 0, but shape {shape} needs {byte_count} bytes")
    return np.frombuffer(ffi.buffer(ffi.cast("char *", address), byte_count), dtype).reshape(shape)


class OrtValue:
    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, /, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        require_cpu(device_type)
        return cls(np.asarray(array, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        return cls(np.asarray(data, order="C").view(parse_element_type(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> OrtValue:
        require_cpu(device_type)
        return cls(np.zeros(shape, parse_element_type(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:  # noqa: ANN401
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, data: Array | OrtValue) -> None:
        np.copyto(self._array, np.asarray(data).reshape(self._array.shape), casting="no")

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return format_tensor_type(self._array.dtype.name)

    def element_type(self) -> int:
        return ELEMENT_TYPE_CODES[self._array.dtype.name]

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> object:  # noqa: ANN401
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> object:
        return self._array.__dlpack_device__()


class IOBinding:
    def __init__(self, input_names: Collection[str], output_names: Collection[str]) -> None:
        self._input_names, self._output_names = input_names, output_names
        self._inputs: dict[str, Array] = {}
        self._buffers: dict[str, Array | None] = {}
        """The bound outputs in order, with None for each that a run allocates."""
        self._results: list[Array] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"the model has no input {name!r}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, wrap_memory(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self._bind_buffer(name, wrap_memory(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_buffer(name, ortvalue.numpy())

    def get_outputs(self) -> list[OrtValue]:
        if self._results is None:
            raise RuntimeError("the outputs have no values: call run_with_iobinding first")
        return list(map(OrtValue, self._results))

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """The CPU has nothing to wait for."""

    def _bind_buffer(self, name: str, array: Array | None) -> None:
        if name not in self._output_names:
            raise RuntimeError(f"the model has no output {name!r}")
        self._buffers[name] = array
