"""Generates the package's ops.py. ruff formats it."""

import textwrap

from tools.generate.table import NOTICE, VARIADIC, Attribute, Op

TYPES = {
    "bool": "bool",
    "int": "Size",
    "real": "float",
    "string": "str",
    "dtype": "DTypeLike",
    "ints": "Sequence[Size]",
    "tensor": "ArrayLike",
}
MULTI_RESULT_OPS = {"non_max_suppression", "split", "topk"}
PROGRAM_METHODS = {"constant", "parameter"}
"""The ops that are hand-written methods of Program."""

PREAMBLE = f'''\
"""A function for each op. An operand may be a number or an array, if another is a Var.

{NOTICE}
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kiln._instructions import append, append_to

if TYPE_CHECKING:
    from kiln._program import Program
    from kiln._values import Operand, Size, Var
'''


def format_default(attribute: Attribute) -> str:
    match attribute.type:
        case "real":
            return str(attribute.default)
        case "dtype":
            return {"f32": "np.float32", "i64": "np.int64"}[attribute.default]
        case "ints":
            return "()"
    return repr(attribute.default)


def format_parameter(attribute: Attribute) -> str:
    annotation = f"Literal{attribute.choices}" if attribute.choices else TYPES[attribute.type]
    if attribute.required:
        return f"{attribute.name}: {annotation}"
    none_suffix = " | None" if attribute.type == "tensor" else ""
    return f"{attribute.name}: {annotation}{none_suffix} = {format_default(attribute)}"


def format_operand_parameters(op: Op) -> list[str]:
    if op.arity == VARIADIC:
        return [f"{op.operands[0]}: Sequence[Operand]"]
    required = [f"{name}: Operand" for name in op.operands[: op.arity]]
    optional = [f"{name}: Operand | None = None" for name in op.operands[op.arity :]]
    return required + optional or ["program: Program"]


def format_docstring(op: Op) -> str:
    text = op.doc if op.header == "ops.h" else f"See kiln_{op.name} in kiln/{op.header}."
    lines = textwrap.wrap(text, 90)
    return '    """' + "\n    ".join(lines) + ("\n    " if len(lines) > 1 else "") + '"""'


def format_function(op: Op) -> str:
    attributes = [each for each in op.attributes if each.name != "symbol"]
    ordered = sorted(attributes, key=lambda each: not each.required)
    parameters = ", ".join(
        format_operand_parameters(op) + [format_parameter(each) for each in ordered]
    )
    operands = op.operands[0] if op.arity == VARIADIC else f"[{', '.join(op.operands)}]"
    call = (
        f'append("{op.name}", {operands}' if op.operands else f'append_to(program, "{op.name}", []'
    )
    call += "".join(f', ("{each.name}", "{each.type}", {each.name})' for each in attributes)
    call += f', roles="{op.operand_constraints}")' if op.operand_constraints else ")"
    result, subscript = ("list[Var]", "") if op.name in MULTI_RESULT_OPS else ("Var", "[0]")
    signature = f"def {op.name}({parameters}) -> {result}:"
    return f"{signature}\n{format_docstring(op)}\n    return {call}{subscript}"


def generate_module(ops: list[Op]) -> str:
    exported = [op for op in ops if op.header != "control.h" or op.name == "nonzero"]
    return (
        "\n\n".join(
            [PREAMBLE, *(format_function(op) for op in exported if op.name not in PROGRAM_METHODS)]
        )
        + "\n"
    )
