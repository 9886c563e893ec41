"""DLPack producers, for an environment without PyTorch."""

import ctypes

import numpy as np

FREED_BLOCKS = []
"""Freed memory is filled with NaN and stays mapped, so a stale access fails a test, not pytest."""


class Producer:
    """Offers nothing but DLPack. As the protocol requires, an export keeps its memory."""

    def __init__(self, array):
        self.data = array

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


class Storage:
    """As torch.UntypedStorage: it owns a block of float32, and can replace it in place."""

    def __init__(self, values):
        self.block = np.array(values, np.float32).ravel()

    def __del__(self):
        self.block.fill(np.nan)
        FREED_BLOCKS.append(self.block)

    def data_ptr(self):
        return self.block.ctypes.data if self.block.size else 0

    def nbytes(self):
        return self.block.nbytes

    def resize_(self, byte_count):
        replacement = Storage(np.resize(self.block, byte_count // 4))
        self.block, replacement.block = replacement.block, self.block


class Tensor(Producer):
    """As a contiguous torch.Tensor, whose exports keep neither its storage nor its memory."""

    dtype = "float32"

    def __init__(self, values, is_negated=False):
        self.storage, self.shape, self.is_negated = Storage(values), np.shape(values), is_negated

    @property
    def data(self):
        elements = (ctypes.c_float * int(np.prod(self.shape))).from_address(self.data_ptr())
        return np.ndarray(self.shape, np.float32, elements)

    @data.setter
    def data(self, other):
        self.storage, self.shape = other.storage, other.shape

    def __dlpack__(self, **options):
        if not self.data_ptr():  # NumPy cannot export NULL, so this gives a dangling pointer.
            return FREED_BLOCKS[-1].reshape(self.shape).__dlpack__(**options)
        return super().__dlpack__(**options)

    def untyped_storage(self):
        return self.storage

    def data_ptr(self):
        return self.storage.data_ptr()

    def stride(self):
        return tuple(int(np.prod(self.shape[axis + 1 :])) for axis in range(len(self.shape)))

    def is_neg(self):
        return self.is_negated

    def resolve_neg(self):
        return Tensor(-self.data) if self.is_negated else self

    def share_memory_(self):
        self.storage.resize_(self.storage.nbytes())

    def set_(self, other):
        self.data = other

    def resize_(self, *shape):
        self.shape = shape
        if 4 * np.prod(shape) > self.storage.nbytes():
            self.storage.resize_(4 * int(np.prod(shape)))

    def copy_(self, other):
        self.data[...] = other.data
