"""The op table, as tools/op_tables.c prints it, with what the hand-written headers add."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "Written by `./dev generate` from the table in ops/: edit that table, not this file."
VARIADIC = -1


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    required: bool
    choices: list[str]
    default: Any


@dataclass(frozen=True)
class Op:
    name: str
    arity: int
    optional: int
    types: str
    operand_constraints: str
    doc: str
    operands: list[str]
    attributes: list[Attribute]
    header: str
    """The public header that declares its function."""


@dataclass(frozen=True)
class Declaration:
    header: str
    comment: str
    operands: list[str]


def read_declarations(header: str) -> dict[str, Declaration]:
    """Parses `header`. A comment applies to the functions below it, up to a blank line."""
    declarations = {}
    for paragraph in (ROOT / "include" / "kiln" / header).read_text().split("\n\n"):
        comment = " ".join(re.findall(r"^/// (.*)", paragraph, re.MULTILINE))
        for name, parameters in re.findall(r"^\w+ kiln_(\w+)\(([^;]*)\);", paragraph, re.MULTILINE):
            declarations[name] = Declaration(
                header, comment, re.findall(r"kiln_var (\w+)", parameters)
            )
    return declarations


def read_op(row: dict[str, Any], hand_written: dict[str, Declaration]) -> Op:
    name = row["name"]
    if row["doc"]:
        default_names = {0: "", 1: "x", 2: "a b"}.get(row["arity"], "")
        declared = Declaration("ops.h", row["doc"], (row["operands"] or default_names).split())
        if len(declared.operands) != abs(row["arity"]):
            raise SystemExit(
                f"op {name} has arity {row['arity']}, but .operand_names is {declared.operands}"
            )
    elif name in hand_written:
        declared = hand_written[name]
    else:
        raise SystemExit(f"the row of {name} needs a .doc")
    attributes = [
        Attribute(**each | {"choices": each["choices"].split("|") if each["choices"] else []})
        for each in row["attributes"]
        if each["name"] != "symbol" or not row["doc"]  # The builder generates it.
    ]
    declared_fields = {
        "doc": declared.comment,
        "operands": declared.operands,
        "header": declared.header,
    }
    fields: dict[str, Any] = row | declared_fields | {"attributes": attributes}
    return Op(**fields)


def read_ops(rows: list[dict[str, Any]]) -> list[Op]:
    hand_written = read_declarations("special_ops.h") | read_declarations("control.h")
    return [read_op(row, hand_written) for row in rows]
