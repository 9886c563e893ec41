"""A program's values and dynamic sizes, with Python's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kiln import ops
from kiln._api import CData, take_string
from kiln._arrays import get_numpy_dtype
from kiln._native import lib

if TYPE_CHECKING:
    from kiln._program import Program

Size: TypeAlias = "int | str | Dim"
"""A number, or a dynamic size: the name of one, or an expression."""
Operand: TypeAlias = "Var | Dim | ArrayLike"
Index: TypeAlias = "SupportsIndex | Dim | slice | EllipsisType | None"

OPEN_BOUND = 2**41
"""Exceeds any axis size. C has one value for all such bounds, and uses others as handles."""


def make_dim_operators(
    function: CData,
) -> tuple[Callable[[Dim, Size], int | Dim], Callable[[Dim, Size], int | Dim]]:
    """Returns the operator method for `function`, and its reflected form."""

    def apply(program: Program, a: Size, b: Size) -> int | Dim:
        if isinstance(b, Var):
            return NotImplemented
        return program._decode_dim(
            function(program._handle, program._encode_size(a), program._encode_size(b))
        )

    return (lambda a, b: apply(a.program, a, b)), (lambda b, a: apply(b.program, a, b))


class Dim:
    """A size that each run takes from its inputs."""

    def __init__(self, program: Program, handle: int) -> None:
        self.program, self._handle = program, handle

    __add__, __radd__ = make_dim_operators(lib.kiln_dim_add)
    __sub__, __rsub__ = make_dim_operators(lib.kiln_dim_subtract)
    __mul__, __rmul__ = make_dim_operators(lib.kiln_dim_multiply)
    __floordiv__, __rfloordiv__ = make_dim_operators(lib.kiln_dim_floor_divide)

    def __neg__(self) -> int | Dim:
        return 0 - self

    def __mod__(self, divisor: int | Dim) -> int | Dim:
        return self - self // divisor * divisor

    def __bool__(self) -> NoReturn:
        raise TypeError(f"the size {self} has no value until it is run")

    def __eq__(self, other: object) -> bool:
        """Whether the two are the same expression, regardless of their values in a run."""
        return isinstance(other, Dim) and self._handle == other._handle

    def __hash__(self) -> int:
        return self._handle

    def __repr__(self) -> str:
        return take_string(lib.kiln_dim_print(self.program._handle, self._handle))


Operator: TypeAlias = "Callable[[Var, Operand], Var]"


def make_var_operators(op: Callable[[Operand, Operand], Var]) -> tuple[Operator, Operator]:
    return (lambda a, b: op(a, b)), (lambda b, a: op(a, b))


def true_divide(a: Operand, b: Operand) -> Var:
    quotient = ops.primitive_divide(a, b)
    if quotient.dtype.kind != "f":
        raise TypeError(f"/ would truncate operands of {quotient.dtype}: cast them, or use //")
    return quotient


def matmul(a: Operand, b: Operand) -> Var:
    """Drops the axis that a vector operand leaves, as NumPy does."""
    ranks = [np.ndim(cast(Any, each)) for each in (a, b)]
    vector_axes = [axis for axis, rank in zip((-2, -1), ranks, strict=True) if rank == 1]
    return ops.squeeze(ops.matmul(a, b), vector_axes) if vector_axes else ops.matmul(a, b)


class Var:
    """A value in a program. Operators append ops, and a number takes the other operand's type."""

    __array_ufunc__ = None  # So that an array on the left leaves the operator to this class.

    def __init__(self, program: Program, value: CData) -> None:
        self.program, self._value = program, (value.program, value.id)

    @property
    def dtype(self) -> np.dtype[Any]:
        return get_numpy_dtype(lib.kiln_var_dtype(self.program._handle, self._value))

    @property
    def shape(self) -> tuple[int | Dim, ...]:
        return self.program._decode_dims(lib.kiln_var_shape(self.program._handle, self._value))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def astype(self, dtype: DTypeLike) -> Var:
        return ops.cast(self, dtype)

    def reshape(self, *shape: Size | Sequence[Size]) -> Var:
        """As in Paddle and ONNX, a size of 0 keeps the axis's old size."""
        return ops.reshape(self, unpack_arguments(shape))

    def transpose(self, *order: int | Sequence[int]) -> Var:
        return ops.transpose(self, unpack_arguments(order) or range(self.ndim)[::-1])

    __add__, __radd__ = make_var_operators(ops.add)
    __sub__, __rsub__ = make_var_operators(ops.primitive_subtract)
    __mul__, __rmul__ = make_var_operators(ops.multiply)
    __truediv__, __rtruediv__ = make_var_operators(true_divide)
    __floordiv__, __rfloordiv__ = make_var_operators(ops.exact_floor_divide)
    __mod__, __rmod__ = make_var_operators(ops.primitive_floor_mod)
    __pow__, __rpow__ = make_var_operators(ops.primitive_power)
    __matmul__, __rmatmul__ = make_var_operators(matmul)
    __and__, __rand__ = make_var_operators(ops.primitive_bitwise_and)
    __or__, __ror__ = make_var_operators(ops.primitive_bitwise_or)
    __xor__, __rxor__ = make_var_operators(ops.primitive_bitwise_xor)
    __lshift__, __rlshift__ = make_var_operators(ops.primitive_left_shift)
    __rshift__, __rrshift__ = make_var_operators(ops.primitive_right_shift)
    __lt__, __gt__ = make_var_operators(ops.primitive_less)
    __le__, __ge__ = make_var_operators(ops.primitive_less_equal)
    __eq__ = ops.primitive_equal  # type: ignore[assignment]
    __ne__ = ops.primitive_not_equal  # type: ignore[assignment]
    __neg__ = ops.primitive_negative
    __abs__ = ops.primitive_abs
    __invert__ = ops.primitive_bitwise_not
    __hash__ = object.__hash__

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Var:
        """NumPy's basic indexing. ops.gather indexes by data."""
        result, axis = self, 0
        for index in expand_ellipsis(key if isinstance(key, tuple) else (key,), self.ndim):
            if index is None:
                result = ops.expand_dims(result, [axis])
            elif isinstance(index, slice):
                result = slice_axis(result, axis, index)
            else:
                result, axis = ops.gather(result, convert_index(index), axis), axis - 1
            axis += 1
        return result

    def __bool__(self) -> NoReturn:
        raise TypeError("a Var has no value until it is run: use ops.select or kiln.cond")

    def __iter__(self) -> NoReturn:
        raise TypeError("a Var cannot be iterated over: index it, or use ops.split")

    def __repr__(self) -> str:
        return f"Var({take_string(lib.kiln_var_print(self.program._handle, self._value))})"


def unpack_arguments(arguments: Sequence[Any]) -> Sequence[Any]:
    """As in NumPy, sizes are passed as separate arguments or as one tuple."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], tuple | list)
    return arguments[0] if is_packed else arguments


def convert_index(index: SupportsIndex | Dim) -> int | Dim:
    if isinstance(index, bool | Var):
        raise TypeError(
            f"the index {index!r} is a bool or a Var: use ops.gather or kiln.masked_select"
        )
    return index if isinstance(index, Dim) else operator.index(index)


def expand_ellipsis(key: Sequence[Index], rank: int) -> list[Any]:
    """Returns `key` with its ellipsis replaced by full slices."""
    ellipsis_rank = rank - sum(index is not None and index is not ... for index in key)
    if ellipsis_rank < 0 or sum(index is ... for index in key) > 1:
        raise IndexError(f"too many indices for rank {rank}: {tuple(key)}")
    return [
        each
        for index in key
        for each in ([slice(None)] * ellipsis_rank if index is ... else [index])
    ]


def slice_axis(x: Var, axis: int, bounds: slice) -> Var:
    if bounds.start is None and bounds.stop is None and bounds.step is None:
        return x
    step = 1 if bounds.step is None else bounds.step
    first, last = (0, OPEN_BOUND) if step > 0 else (OPEN_BOUND, -OPEN_BOUND)
    return ops.slice(
        x, [convert_bound(bounds.start, first)], [convert_bound(bounds.stop, last)], [axis], [step]
    )


def convert_bound(bound: SupportsIndex | Dim | None, default: int) -> int | Dim:
    value = default if bound is None else convert_index(bound)
    if isinstance(value, Dim) or abs(value) < OPEN_BOUND:
        return value
    return int(np.iinfo(np.int64).max if value > 0 else np.iinfo(np.int64).min)
