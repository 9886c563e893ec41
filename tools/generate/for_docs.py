"""Generates docs/ops.md."""

import json

from tools.generate.table import NOTICE, VARIADIC, Attribute, Op

PREAMBLE = f"""\
# Ops

{NOTICE}

## The builder's ops

An op's function is `kiln_NAME` in C and `kiln.ops.NAME` in Python. The names here are also those
that `kiln_append` and saved programs use. Where operands differ in type, `x` is one of the listed
types, `i` is of any integer type and `b` is a bool. An attribute with no default is required, and
the first of several choices is the default. [ops.h](../include/kiln/ops.h) starts with the rules
for all.

| Op | Operands | Types | Attributes | Description |
|---|---|---|---|---|
"""

REMARKS = {
    "Paddle": "Beside these are `if`, `while`, and each op's in-place form, which ends in `_`.",
    "Paddle 1 and 2": "These are the names in `.pdmodel` graphs. Beside them are `feed`, `fetch`, "
    "`while`, `conditional_block` and `select_input`.",
    "ONNX": "Beside these are `Constant`, `If` and calls of the model's own functions.",
    "TensorFlow": "[Models](models.md#tensorflow) has those for inputs, constants, copies, "
    "calls and control flow.",
}


def format_attribute(attribute: Attribute) -> str:
    if attribute.choices:
        return f"`{attribute.name}`: {' / '.join(attribute.choices)}"
    text = f"`{attribute.name}`: {attribute.type}"
    if attribute.required:
        return text
    special_defaults = {
        "ints": "[]",
        "tensor": "none",
        "real": attribute.default,
        "dtype": attribute.default,
    }
    return f"{text} = {special_defaults.get(attribute.type) or json.dumps(attribute.default)}"


def format_operands(op: Op) -> str:
    if op.arity == VARIADIC:
        return "1 or more"
    count = f"{op.arity} to {op.arity + op.optional}" if op.optional else str(op.arity)
    text = count if op.header == "control.h" or op.optional else ", ".join(op.operands)
    return f"{text} (`{op.operand_constraints}`)" if op.operand_constraints else text


def format_row(op: Op) -> str:
    doc = op.doc.replace("|", "\\|").replace("*", "\\*")
    if op.header != "ops.h":
        doc = f"See [{op.header}](../include/kiln/{op.header})"
    attributes = "; ".join(map(format_attribute, op.attributes))
    cells = [f"`{op.name}`", format_operands(op), op.types if op.arity else "", attributes, doc]
    return f"| {' | '.join(cells)} |\n"


def format_converters(name: str, families: dict[str, list[str]]) -> str:
    rows = [f"| {family} | `{'` `'.join(types)}` |\n" for family, types in families.items()]
    heading = (
        f"\n## The {name} ops that convert\n\n{REMARKS[name]}\n\n| Family | Ops |\n|---|---|\n"
    )
    return heading + "".join(rows)


def generate_page(ops: list[Op], converters: dict[str, dict[str, list[str]]]) -> str:
    sections = [format_converters(name, families) for name, families in converters.items()]
    return PREAMBLE + "".join([*map(format_row, ops), *sections])
