"""Binding arrays and running. This is the hot path of every call of an executable."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakSet

import numpy as np

from kiln._api import check_status, encode_name, get_last_error, take_ownership, take_string
from kiln._arrays import (
    Array,
    convert_literal,
    get_dtype_code,
    get_numpy_dtype,
    is_literal,
    is_readable_in_place,
)
from kiln._borrows import Borrows, check_current_run, get_layout, is_torch_tensor
from kiln._native import (
    Lock,
    copy_output,
    enable_interrupts,
    ffi,
    get_output_shape,
    hash_layouts,
    is_bindable,
    lib,
    release_orphaned_locks,
    try_bind_input,
    try_bind_output,
    try_hold,
)

if TYPE_CHECKING:
    from kiln._executable import Executable

Outputs: TypeAlias = object
"""An array, or a tuple of one or None for each output."""


class IoBinding:
    """One input or output, with the shape that was last bound to it."""

    __slots__ = ("dtype", "dtype_code", "is_data_dependent", "label", "name", "shape")

    def __init__(
        self, kind: str, name: str, dtype_code: int, is_data_dependent: bool = False
    ) -> None:
        self.name, self.label = encode_name(name), f"{kind} {name!r}"
        self.dtype, self.dtype_code = get_numpy_dtype(dtype_code), dtype_code
        self.is_data_dependent = is_data_dependent
        self.shape: tuple[int, ...] = ()


class ArgumentBinding:
    """The arguments of `bind`, and the state that detects changes to their memory."""

    def __init__(self, inputs: list[object], out: list[object]) -> None:
        self.inputs, self.out = inputs, out
        self.outputs: list[Any] = [None] * len(out)
        self.borrows = Borrows()
        self.buffers: list[object] = []
        self.buffers_hash: int | None = None
        """The layout hash of `buffers`. None while C does not point to `borrows`' memory."""
        self.foreign_layouts: list[tuple[object, object]] = []
        """The objects that are not NumPy's, each with its `get_layout`."""
        self.fast_path_hash: int | None = None
        """`buffers_hash`, if a run has nothing else to check and returns `result`."""
        self.result: Any = None

    def invalidate(self) -> None:
        self.buffers_hash = self.fast_path_hash = None

    def is_current(self) -> bool:
        for value, layout in self.foreign_layouts:
            if get_layout(value) != layout:
                return False
        if self.borrows.storages and self.borrows.has_moved():
            return False
        return hash_layouts(self.buffers) == self.buffers_hash


class Context:
    """One caller's bindings and working memory, for repeated runs on the same arrays."""

    def __init__(self, executable: Executable) -> None:
        handle = self._executable_handle = executable._handle
        self._names = executable.input_names
        self._inputs = [
            IoBinding("input", name, code)
            for name, code in zip(self._names, executable._input_dtype_codes, strict=True)
        ]
        self._outputs = [
            IoBinding(
                "output",
                name,
                executable._output_dtype_codes[i],
                lib.kiln_output_depends_on_data(handle, i),
            )
            for i, name in enumerate(executable.output_names)
        ]
        self._has_data_dependent_output = any(io.is_data_dependent for io in self._outputs)
        self._binding: ArgumentBinding | None = None
        self._limit, self._is_cancelled = 0, False
        self._seed: int | None = None
        self._create_handle()
        self._lock = Lock(executable._lock)  # A run releases the GIL; others must not rebind.
        CONTEXTS.add(self)

    def bind(self, *inputs: object, out: Outputs | None = None) -> None:
        """Binds `inputs` and `out`, as in a call of the executable, for every later run.

        If one of them moves to other memory, the next run binds it again.
        """
        self._check_input_count(inputs)
        arrays = [
            convert_literal(x, io.dtype) if is_literal(x) else x
            for io, x in zip(self._inputs, inputs, strict=True)
        ]
        binding = ArgumentBinding(arrays, self._normalise_out(out))
        with self._lock:
            self._binding = None
            self._apply_binding(binding)
            self._binding = binding

    def prepare(self) -> None:
        """Compiles and reserves memory, so that a run has neither to do."""
        with self._lock:
            self._refresh_binding()
            check_status(lib.kiln_prepare(self._handle))

    def run(self) -> Any:  # noqa: ANN401
        """Returns the outputs, which the next run overwrites."""
        with self._lock:
            binding = self._binding
            if binding and hash_layouts(binding.buffers) == binding.fast_path_hash:
                if lib.kiln_run(self._handle):
                    raise get_last_error()
                return binding.result
            binding = self._refresh_binding()
            return self._run(binding.outputs, binding.borrows)

    def explain(self) -> str:
        """Returns a report of each kernel's instructions, why fusion stopped, and memory use."""
        with self._lock:
            self._refresh_binding()
            return take_string(lib.kiln_explain(self._handle))

    def bytes_needed(self) -> int:
        """Returns the working memory that the bound shapes need, without allocating it."""
        with self._lock:
            self._refresh_binding()
            size = ffi.new("size_t *")
            check_status(lib.kiln_context_bytes(self._handle, size))
            return int(size[0])

    def set_limit(self, size: int) -> None:
        """Limits the memory that a run may need to `size` bytes. 0 means no limit."""
        with self._lock:
            lib.kiln_context_set_limit(self._handle, size)
            self._limit = size

    def set_seed(self, seed: int) -> None:
        """Gives the context a random sequence of its own, or restarts it."""
        with self._lock:
            lib.kiln_context_set_seed(self._handle, seed)
            self._seed = seed

    def cancel(self) -> None:
        """From any thread or a signal handler: ends the run, and later ones until `resume`."""
        self._is_cancelled = True
        lib.kiln_cancel(self._handle)

    def resume(self) -> None:
        self._is_cancelled = False
        lib.kiln_resume(self._handle)

    def _create_handle(self) -> None:
        handle = lib.kiln_context_create(self._executable_handle)
        self._handle = take_ownership(handle, lib.kiln_context_destroy)
        self._address = int(ffi.cast("uintptr_t", handle))
        lib.kiln_context_set_limit(handle, self._limit)
        if self._seed is not None:
            lib.kiln_context_set_seed(handle, self._seed)
        if self._is_cancelled:
            self.cancel()
        self._has_output_shapes = False
        if self._binding is not None:
            self._binding.invalidate()

    def _call(self, inputs: tuple[object, ...], out: Outputs | None) -> Any:  # noqa: ANN401
        """Binds `inputs` and `out` for one run, and keeps no reference to them afterwards."""
        borrows = Borrows()
        with self._lock:
            self._bind_inputs(inputs, borrows, out is not None)
            out_values = None if out is None else self._normalise_out(out)
            outputs = self._bind_outputs(out_values, borrows)
            if borrows.storages:  # Converting a later argument can run any code.
                borrows.require_unmoved()
            return self._run(outputs, borrows)

    # ---- Binding

    def _refresh_binding(self) -> ArgumentBinding:
        if self._binding is None:
            raise RuntimeError("nothing is bound: call bind first")
        if not self._binding.is_current():
            self._apply_binding(self._binding)
        return self._binding

    def _apply_binding(self, binding: ArgumentBinding) -> None:
        """Points C to the memory that the binding's objects have now."""
        binding.invalidate()
        binding.foreign_layouts = [
            (value, get_layout(value))
            for value in (*binding.inputs, *binding.out)
            if not isinstance(value, np.ndarray | memoryview | None)
        ]
        borrows, arrays = Borrows(), []
        for name, x in zip(self._names, binding.inputs, strict=True):
            arrays.append(borrows.borrow_in_place(x, f"input {name!r}"))
            if not is_readable_in_place(arrays[-1], allow_strided=True):
                raise ValueError(
                    f"input {name!r} must be dense (C-contiguous, aligned and in native byte "
                    f"order) or a slice of a dense array along one axis, but has dtype "
                    f"{arrays[-1].dtype} and strides {arrays[-1].strides}"
                )
        self._bind_inputs(tuple(arrays), borrows, True)
        self._update_output_shapes()
        out = [
            reuse_or_allocate_output(previous, io) if out_value is None else out_value
            for io, out_value, previous in zip(
                self._outputs, binding.out, binding.outputs, strict=True
            )
        ]
        binding.outputs = self._bind_outputs(out, borrows)
        binding.borrows, binding.buffers = borrows, borrows.get_buffers()
        binding.buffers_hash = hash_layouts(binding.buffers)
        if not (binding.foreign_layouts or borrows.storages or self._has_data_dependent_output):
            outputs = binding.outputs
            binding.result = outputs[0] if len(outputs) == 1 else tuple(outputs)
            binding.fast_path_hash = binding.buffers_hash

    def _check_input_count(self, inputs: tuple[object, ...]) -> None:
        if len(inputs) != len(self._inputs):
            raise TypeError(f"the inputs are {list(self._names)}, but {len(inputs)} were passed")

    def _bind_inputs(
        self, inputs: tuple[object, ...], borrows: Borrows, allow_strided: bool
    ) -> None:
        if len(inputs) != len(self._inputs):
            self._check_input_count(inputs)
        x: Any
        for io, x in zip(self._inputs, inputs):  # noqa: B905 (strict= is slow)
            status = None
            if type(x) is np.ndarray and x.dtype is io.dtype and try_hold(borrows, x):
                status = try_bind_input(self._address, io.name, x, io.dtype_code, allow_strided)
            if status is None:
                x = convert_literal(x, io.dtype) if is_literal(x) else x
                x = borrows.borrow_dense(x, allow_strided)
                status = try_bind_input(self._address, io.name, x, get_dtype_code(x.dtype), True)
            if x.shape != io.shape:
                self._has_output_shapes, io.shape = False, x.shape
            if status != 0:
                raise get_last_error()

    def _get_output_shape(self, io: IoBinding) -> tuple[int, ...]:
        shape = get_output_shape(self._address, io.name)
        if shape is None:
            raise get_last_error()
        return shape

    def _update_output_shapes(self) -> None:
        for io in self._outputs:
            if not io.is_data_dependent:
                io.shape = self._get_output_shape(io)
        self._has_output_shapes = True

    def _normalise_out(self, out: Outputs | None) -> list[object]:
        """Returns an array or None for each output."""
        if out is None:
            return [None] * len(self._outputs)
        out_values = list(out) if isinstance(out, tuple | list) else [out]
        if len(out_values) != len(self._outputs):
            raise TypeError(f"out has {len(out_values)} arrays, for {len(self._outputs)} outputs")
        return out_values

    def _bind_outputs(self, out: list[object] | None, borrows: Borrows) -> list[Any]:
        """Returns the output arrays, with None for each output whose size depends on data."""
        if not self._has_output_shapes:
            self._update_output_shapes()
        outputs: list[Any] = []
        for io in self._outputs:
            y = out[len(outputs)] if out else None
            if io.is_data_dependent:
                if y is not None:
                    raise ValueError(f"the size of {io.label} depends on data: give None for it")
                outputs.append(None)
                continue
            if y is None:
                y = array = np.empty(io.shape, io.dtype)
            elif type(y) is np.ndarray and try_hold(borrows, y):
                array = y
            else:
                array = borrow_output(y, io, borrows)
                # An array on a PyTorch tensor's memory would dangle once that is reallocated.
                y = y if is_torch_tensor(y) else array
            has_type = array.dtype == io.dtype and array.shape == io.shape
            status = try_bind_output(self._address, io.name, array) if has_type else None
            if status != 0:
                raise get_last_error() if status else make_output_error(array, io)
            outputs.append(y)
        return outputs

    # ---- Running

    def _run(self, outputs: list[Any], borrows: Borrows) -> Any:  # noqa: ANN401
        if borrows.run_checked(self._handle) if borrows.storages else lib.kiln_run(self._handle):
            raise get_last_error()
        if self._has_data_dependent_output:
            outputs = [
                self._copy_output(io) if io.is_data_dependent else y
                for io, y in zip(self._outputs, outputs, strict=True)
            ]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _copy_output(self, io: IoBinding) -> Array:
        return copy_output(self._address, io.name, np.empty(self._get_output_shape(io), io.dtype))


def borrow_output(value: object, io: IoBinding, borrows: Borrows) -> Array:
    if is_literal(value):
        raise TypeError(f"out must hold arrays, not {type(value).__name__}")
    return borrows.borrow_in_place(value, io.label)


def make_output_error(array: Array, io: IoBinding) -> ValueError:
    return ValueError(
        f"{io.label} needs a dense, writable array of {io.dtype}{list(io.shape)}, or a slice of "
        "a dense array along one axis, but is "
        f"{array.dtype}{list(array.shape)} with strides {array.strides} and "
        f"writeable={array.flags.writeable}"
    )


def fits_output(array: Array, io: IoBinding) -> bool:
    has_type = array.dtype == io.dtype and array.shape == io.shape
    return has_type and array.flags.writeable and is_bindable(array)


def reuse_or_allocate_output(previous: Array | None, io: IoBinding) -> Array | None:
    """The array that a binding writes an output to, if the caller has passed none."""
    if io.is_data_dependent:
        return None
    is_reusable = previous is not None and fits_output(previous, io)
    return previous if is_reusable else np.empty(io.shape, io.dtype)


CONTEXTS: WeakSet[Context] = WeakSet()


def replace_orphaned_contexts() -> None:
    """A C context that another thread was using at a fork can be neither used nor destroyed."""
    orphaned_locks = release_orphaned_locks()
    for context in list(CONTEXTS):
        if context._lock in orphaned_locks:
            ffi.gc(context._handle, None)
            context._create_handle()


os.register_at_fork(after_in_child=replace_orphaned_contexts)
enable_interrupts(threading.main_thread().ident or 0, check_current_run)
