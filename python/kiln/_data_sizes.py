"""Ops whose result sizes depend on data, other than ops.nonzero."""

from typing import NamedTuple

import numpy as np

from kiln._native import lib
from kiln._values import Dim, Operand, Var


class Unique(NamedTuple):
    """As kiln_unique_results, and in the order that NumPy's unique gives them."""

    values: Var
    first: Var
    inverse: Var
    counts: Var


def unique(x: Var) -> Unique:
    """The distinct elements of x, taken as a vector. Each NaN counts as one."""
    results = lib.kiln_unique(x.program._handle, x._value)
    return Unique(*x.program._decode_vars(getattr(results, name) for name in Unique._fields))


def masked_select(x: Var, mask: Operand) -> Var:
    """A vector of x's elements where `mask`, which broadcasts to x, is true."""
    program = x.program
    mask_var = program._convert_operand(mask, np.dtype(bool))
    return program._decode_vars(
        [lib.kiln_masked_select(program._handle, x._value, mask_var._value)]
    )[0]


def dims_of(values: Var) -> tuple[int | Dim, ...]:
    """The elements of a small integer tensor, for use as sizes, bounds or paddings."""
    return values.program._decode_dims(lib.kiln_dims_of(values.program._handle, values._value))
