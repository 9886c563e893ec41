"""Compiled programs."""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import kiln
from kiln._api import CData, Precision, check_status, from_c, join_names, take_ownership, to_c
from kiln._arrays import Array, get_dtype_code, make_tensor
from kiln._borrows import Borrows
from kiln._context import Context, Outputs
from kiln._native import Lock, ffi, lib

if TYPE_CHECKING:
    from kiln._program import Program


def list_precisions() -> Iterator[tuple[str | None, int]]:
    """Yields each precision's name and its value in C. None names the default."""
    yield None, lib.KILN_PRECISION_DEFAULT
    precision = lib.KILN_PRECISION_F32
    while name := lib.kiln_precision_name(precision):
        yield ffi.string(name).decode(), precision
        precision += 1


PRECISIONS = dict(list_precisions())

FORK_LOCK = threading.RLock()
"""Delays a fork while a parameter is being copied, so that no child gets half of one."""
os.register_at_fork(
    before=FORK_LOCK.acquire, after_in_parent=FORK_LOCK.release, after_in_child=FORK_LOCK.release
)


class Options(NamedTuple):
    threads: int = 0
    target: str | None = None
    precision: Precision | None = None
    disable: Sequence[str] | None = None

    @contextmanager
    def to_c_struct(self) -> Iterator[CData]:
        """Yields a kiln_options, whose strings stay valid until the `with` block ends."""
        if self.precision not in PRECISIONS:
            names = ", ".join(filter(None, PRECISIONS))
            raise ValueError(f"precision is {self.precision!r}, but must be one of {names}")
        fields = {
            "threads": self.threads,
            "target": to_c(self.target),
            "disable": join_names(self.disable),
            "precision": PRECISIONS[self.precision],
        }
        yield ffi.new("kiln_options *", fields)


class Info(NamedTuple):
    """As kiln_executable_info."""

    target: str
    threads: int
    kernels: int
    compiled: int
    weight_bytes: int


def get_program_counts(program: Program) -> tuple[int, int, int]:
    """A program is append-only, so these counts tell whether it has changed."""
    return len(program), len(program.inputs), len(program.outputs)


class Executable:
    """The result of Program.compile. Any number of threads may call it at once.

    It pickles as its bundle, so the process that unpickles it compiles nothing.
    """

    def __init__(self, program: Program, options: Options, picklable: bool) -> None:
        with options.to_c_struct() as c_options:
            self._handle = take_ownership(
                lib.kiln_compile(program._handle, c_options), lib.kiln_executable_destroy
            )
        self.input_names = tuple(program.inputs)
        self.output_names = tuple(program.outputs)
        self._input_dtype_codes = [get_dtype_code(x.dtype) for x in program.inputs.values()]
        self._output_dtype_codes = [get_dtype_code(y.dtype) for y in program.outputs.values()]
        self._idle_contexts: list[Context] = []
        self._lock = Lock()  # The parent of its contexts' locks.
        self._program = program if picklable else None
        self._program_counts, self._options = get_program_counts(program), options
        self._parameters: dict[str, Array] = {}

    def __call__(self, *inputs: object, out: Outputs | None = None) -> Any:  # noqa: ANN401
        """Runs on inputs in the program's order. Returns its output, or a tuple of several.

        The outputs are new arrays, or those in `out`, which may also be inputs.
        """
        context = self._take_context()
        try:
            return context._call(inputs, out)
        finally:
            self._idle_contexts.append(context)

    @contextmanager
    def _borrow_context(self) -> Iterator[Context]:
        """As `__call__` does inline, since a generator would add a microsecond to each call."""
        context = self._take_context()
        try:
            yield context
        finally:
            self._idle_contexts.append(context)

    def _take_context(self) -> Context:
        """Returns a context for one call, after which it goes back to `_idle_contexts`."""
        try:
            return self._idle_contexts.pop()
        except IndexError:
            return Context(self)

    def run(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        """Runs on `inputs` by name, and returns the outputs by name."""
        if set(inputs) != set(self.input_names):
            raise TypeError(f"the inputs are {list(self.input_names)}, not {list(inputs)}")
        outputs = self(*(inputs[name] for name in self.input_names))
        return dict(
            zip(
                self.output_names, outputs if isinstance(outputs, tuple) else [outputs], strict=True
            )
        )

    def set_parameter(self, name: str, value: object) -> None:
        """Replaces parameter `name` with `value`, of the same type and shape.

        Waits for other threads' runs to finish.
        """
        borrows = Borrows()
        array = borrows.borrow_dense(value)
        if self._program is not None or borrows.storages:
            array = array.copy()
        with self._lock, FORK_LOCK:
            check_status(lib.kiln_set_parameter(self._handle, to_c(name), make_tensor(array)))
            if self._program is not None:
                self._parameters[name] = array

    def set_seed(self, seed: int) -> None:
        """Restarts the random sequence of calls, and of contexts that have no seed of their own.

        `seed` is from 0 to 2**64 - 1. Waits for other threads' runs to finish.
        """
        with self._lock:
            lib.kiln_executable_set_seed(self._handle, seed)

    @property
    def info(self) -> Info:
        info = lib.kiln_executable_describe(self._handle)
        return Info(
            from_c(info.target), info.threads, info.kernels, info.compiled, info.weight_bytes
        )

    def __reduce__(self) -> tuple[object, ...]:
        program = self._program
        if program is None:
            raise pickle.PicklingError("the executable was compiled with picklable=False")
        if get_program_counts(program) != self._program_counts:
            raise pickle.PicklingError(
                "the program has grown since it was compiled: compile it again"
            )
        size, targets = ffi.new("size_t *"), join_names(["host", *(program.bundle_targets or [])])
        with self._options.to_c_struct() as c_options:
            data = take_ownership(
                lib.kiln_bundle_to_memory(program._handle, c_options, targets, size), lib.kiln_free
            )
        return unpickle, (ffi.buffer(data, size[0])[:], self._options, self._parameters)


def unpickle(bundle: bytes, options: Options, parameters: Mapping[str, Array]) -> Executable:
    executable = Executable(kiln.load_bundle(bundle), options, picklable=True)
    for name, value in parameters.items():
        executable.set_parameter(name, value)
    return executable
