"""Encoding a call of an op as an instruction for kiln_append."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from kiln._api import CData, to_c
from kiln._arrays import is_literal, make_tensor, parse_dtype
from kiln._borrows import Borrows
from kiln._native import ffi, lib

if TYPE_CHECKING:
    from kiln._program import Program
    from kiln._values import Operand, Var

Attribute: TypeAlias = tuple[str, str, Any]
"""Its name, its type and its value."""


def encode_attribute(program: Program, attribute: Attribute, references: Borrows) -> CData:
    """Returns the fields of a kiln_attribute, whose memory `references` keeps alive."""
    name, kind, value = attribute
    match kind:
        case "bool":
            payload = {"boolean": value}
        case "int":
            payload = {"integer": program._encode_size(value)}
        case "real":
            if isinstance(value, int) and float(value) != value:
                raise ValueError(f"{name} is a float64, which cannot hold {value}")
            payload = {"real": value}
        case "dtype":
            payload = {"dtype": parse_dtype(value)}
        case "string":
            payload = {"string": to_c(value)}
        case "ints":
            payload = {"ints": (ffi.new("kiln_dim[]", program._encode_sizes(value)), len(value))}
        case _:
            value = references.borrow_dense(value)
            payload = {"tensor": make_tensor(value)}
    encoded = (to_c(name), getattr(lib, f"KILN_ATTRIBUTE_{kind.upper()}"), payload)
    references += [value, encoded]
    return encoded


def append_to(
    program: Program, op: str, operands: Sequence[Var], *attributes: Attribute
) -> list[Var]:
    """Returns the instruction's results. An attribute that is None is left out."""
    references = Borrows()
    encoded = [
        encode_attribute(program, each, references) for each in attributes if each[2] is not None
    ]
    fields = (
        to_c(op),
        program._encode_vars(operands),
        len(operands),
        ffi.new("kiln_attribute[]", encoded),
        len(encoded),
    )
    lib.kiln_append(program._handle, ffi.new("kiln_instruction *", fields))
    program._check_status()
    instruction = lib.kiln_instruction_at(program._handle, len(program) - 1)
    return program._decode_vars(instruction.results[0 : instruction.result_count])


def append(
    op: str, operands: Sequence[Operand | None], *attributes: Attribute, roles: str = ""
) -> list[Var]:
    """As `append_to`, in the program of the operands. Trailing operands may be None.

    `roles` has the op table's type constraint for each operand, which gives a literal its dtype.
    """
    present: list[Any] = list(operands)
    while present and present[-1] is None:
        present.pop()
    if any(each is None for each in present):
        raise TypeError(
            f"operand {[each is None for each in present].index(True)} of {op} is None, but "
            "only the last operands can be omitted"
        )
    program = next((each.program for each in present if hasattr(each, "program")), None)
    if program is None:
        raise TypeError(f"{op} needs an operand that is a Var")
    pairs = list(zip(roles or "x" * len(present), present, strict=False))
    types = {
        "b": np.bool,
        "i": np.int64,
        "x": infer_common_dtype([x for role, x in pairs if role == "x"]),
    }
    converted = [program._convert_operand(each, np.dtype(types[role])) for role, each in pairs]
    return append_to(program, op, converted, *attributes)


def infer_common_dtype(operands: Sequence[Any]) -> DTypeLike:
    """The dtype of the first Var or array. For literals alone: float32, int64 or bool."""
    for each in operands:
        dtype = getattr(each, "dtype", None)
        if isinstance(dtype, np.dtype) and not is_literal(each):
            return dtype
    kinds = {np.asarray(each).dtype.kind for each in operands}
    return np.float32 if "f" in kinds else np.bool if kinds == {"b"} else np.int64
