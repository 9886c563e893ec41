"""Keeping the memory of a caller's arrays valid while C points to it.

A reference to an array is not enough, because its owner can still reallocate the memory:

- NumPy does not resize an array that has a weak reference, even with refcheck=False.
- A bytearray or an mmap cannot be resized or closed while it has a memoryview.
- DLPack requires a producer to keep the memory until the consumer releases it.
- PyTorch does not. A reference to its storage survives `.data =` and `set_`, but nothing prevents
  `resize_` or `share_memory_` from reallocating that storage, so its address is checked.
"""

import _thread
import threading
from contextlib import suppress
from typing import Any
from weakref import ref

import numpy as np

from kiln._api import CData
from kiln._arrays import Array, as_shared_array, is_readable_in_place
from kiln._native import get_address_range, hash_layouts, lib, try_hold

Range = tuple[int, int]

current_run = threading.local()
"""`borrows` is set during a run on PyTorch's memory."""


def is_torch_tensor(value: object) -> bool:
    return hasattr(value, "untyped_storage")


def has_lazy_negation(value: Any) -> bool:  # noqa: ANN401
    """Whether a PyTorch tensor's memory holds the negated values, which DLPack does not convey."""
    return hasattr(value, "is_neg") and value.is_neg()


def require_within(array: Array, owner_range: Range) -> None:
    begin, end = get_address_range(array)
    if begin < end and (begin < owner_range[0] or end > owner_range[1]):
        raise ValueError(
            f"the {array.dtype}{list(array.shape)} array refers to freed memory: its owner has "
            f"been reallocated, and now has {owner_range[1] - owner_range[0]} bytes"
        )


def find_owner(view: Any) -> Any:  # noqa: ANN401
    """Follows a chain of views to the object that owns their memory."""
    while True:
        parent: object
        if isinstance(view, np.ndarray):
            parent = None if view.flags.owndata else view.base
        elif isinstance(view, memoryview):
            parent = view.obj
        else:  # NumPy's stride tricks insert a DummyArray.
            parent = view.base if type(view).__name__ == "DummyArray" else None
        if parent is None:
            return view
        view = parent


def get_layout(value: Any) -> tuple[object, ...]:  # noqa: ANN401
    """Returns a value that changes with the address, dtype or shape of `value`."""
    if is_torch_tensor(value):
        return value.data_ptr(), value.shape, value.stride(), value.dtype, value.is_neg()
    array = as_shared_array(value)
    return hash_layouts([array]), array.dtype


class Borrows(list[object]):
    """Holds the memory of arrays for as long as it exists. Its items are the references."""

    storages: tuple[tuple[Any, Range], ...] = ()
    """The PyTorch storages, each with its address range when it was borrowed."""

    def borrow(self, value: object) -> Array:
        """Returns an array on the memory of `value`, if it has any, and otherwise a copy."""
        if is_torch_tensor(value):
            storage = value.untyped_storage()  # type: ignore[attr-defined]
            array = as_shared_array(value)
            self.append(array)
            self._hold_storage(storage, array)
        else:
            array = as_shared_array(value)
            self.hold(array)
        return array

    def borrow_dense(self, value: Any, allow_strided: bool = False) -> Array:  # noqa: ANN401
        """As `borrow`, but returns a copy if C cannot read the values from that memory.

        With `allow_strided`, it can read an array that `is_bindable` accepts.
        """
        array = self.borrow(value.resolve_neg() if has_lazy_negation(value) else value)
        if not is_readable_in_place(array, allow_strided):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
            self.append(array)
        return array

    def borrow_in_place(self, value: object, label: str) -> Array:
        """As `borrow`, but never copies. `label` names the value in errors."""
        if has_lazy_negation(value):
            raise ValueError(f"{label} has its negative bit set: pass its resolve_neg()")
        array = self.borrow(value)
        may_copy = array.size and not isinstance(value, np.ndarray) and not is_torch_tensor(value)
        if may_copy and get_address_range(as_shared_array(value)) != get_address_range(array):
            raise ValueError(
                f"{label} must share its memory, but converting a {type(value).__name__} to an "
                "array makes a copy"
            )
        return array

    def hold(self, array: Array) -> None:
        """Raises ValueError if the array's memory has already been freed."""
        if try_hold(self, array):
            return
        self.append(array)
        owner = find_owner(array)
        if isinstance(owner, np.ndarray):
            self += owner, ref(owner)
            require_within(array, get_address_range(owner))
        elif is_torch_tensor(owner):
            self._hold_storage(owner.untyped_storage(), array)
        else:
            with suppress(TypeError):  # It has no buffer, as a DLPack capsule has none.
                self.append(memoryview(owner))
                require_within(array, get_address_range(owner))

    def _hold_storage(self, storage: Any, array: Array) -> None:  # noqa: ANN401
        address = storage.data_ptr()
        storage_range = address, address + storage.nbytes()
        require_within(array, storage_range)
        self.storages += ((storage, storage_range),)

    def has_moved(self) -> bool:
        for storage, (begin, end) in self.storages:
            if storage.data_ptr() != begin or storage.nbytes() != end - begin:
                return True
        return False

    def require_unmoved(self) -> None:
        if self.has_moved():
            raise RuntimeError("the storage of a PyTorch tensor was reallocated during the call")

    def run_checked(self, context: CData) -> int:
        """Calls kiln_run. Raises if a signal handler or another thread reallocates a storage."""
        outer = getattr(current_run, "borrows", None)
        try:
            current_run.borrows = self
            status: int = lib.kiln_run(context)
        finally:
            current_run.borrows = outer
        if _thread._count():
            self.require_unmoved()
        return status

    def get_buffers(self) -> list[object]:
        """The held arrays and buffer exporters, whose layouts change if their memory moves."""
        held = (each.obj if isinstance(each, memoryview) else each for each in self)
        unique = {id(each): each for each in held if not isinstance(each, ref | None)}
        return list(unique.values())


def check_current_run() -> None:
    if borrows := getattr(current_run, "borrows", None):
        borrows.require_unmoved()
