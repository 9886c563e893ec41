"""The C API, as cffi gives it, and the functions of python/native/.

A function of `lib` raises the exception of a signal handler that interrupts it.
"""

from collections.abc import Callable
from typing import Any

from kiln._arrays import Array

ffi: Any
lib: Any

def enable_interrupts(main_thread_id: int, after_handlers: Callable[[], None], /) -> None:
    """Has long calls on the main thread periodically run signal handlers, then `after_handlers`."""

def get_address_range(buffer: object, /) -> tuple[int, int]:
    """The half-open range of addresses that a strided buffer's elements span."""

def hash_layouts(buffers: list[Any], /) -> int:
    """A 64-bit hash of the buffers' addresses, sizes, shapes, strides and read-only flags."""

def try_hold(references: list[object], array: object, /) -> bool:
    """The fast path of Borrows.hold, for an ndarray that has no base or is a view of such.

    Returns False for any other array, which may then not be held.
    """

def is_bindable(array: object, /) -> bool:
    """Whether `array` is aligned, and dense or the leading part of a dense array along one axis.

    An example of the second kind is `cache[:, :, :length]`.
    """

def try_bind_input(
    context_address: int, name: bytes, array: object, dtype: int, allow_strided: bool, /
) -> int | None:
    """Returns the status of binding `array`, or None if its layout is not supported."""

def try_bind_output(context_address: int, name: bytes, array: object, /) -> int | None:
    """As try_bind_input. A read-only array is not supported."""

def get_output_shape(context_address: int, name: bytes, /) -> tuple[int, ...] | None:
    """Returns the shape that kiln_get_output gives, or None if that fails."""

def copy_output(context_address: int, name: bytes, array: Array, /) -> Array:
    """Fills and returns `array`, which is dense and has the shape from get_output_shape."""

class Lock:
    """A fair mutex, which also excludes its parent and its children, but not its siblings.

    A thread that holds any Lock never waits for another: entering raises RuntimeError instead.
    """

    def __init__(self, parent: Lock = ..., /) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def release_orphaned_locks() -> list[Lock]:
    """In a forked child, releases and returns the locks that other threads held or waited for."""
