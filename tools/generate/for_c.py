"""kiln/ops.h, and the functions that it declares. clang-format formats both."""

from tools.generate.table import NOTICE, VARIADIC, Attribute, Op

TYPES = {
    "bool": "bool ",
    "int": "kiln_dim ",
    "real": "double ",
    "string": "const char *",
    "dtype": "kiln_dtype ",
    "ints": "kiln_dims ",
}

HEADER = """\
// The ops. Each function appends one instruction to a program and returns its result.
//
// Operands of one op have one element type: there is no implicit promotion. Elementwise ops
// broadcast as NumPy does, and comparisons and predicates give bools. A negative axis or index
// counts from the end, and an index out of range fails the run. Indices are of any integer type.
// docs/ops.md has each op's types, and docs/numerics.md the rules for NaN, overflow and division.
//
// {notice}
#ifndef KILN_OPS_H
#define KILN_OPS_H

#include "kiln/special_ops.h"

#ifdef __cplusplus
extern "C" {{
#endif

{declarations}

#ifdef __cplusplus
}}
#endif
#endif
"""


def format_prototype(op: Op) -> str:
    operands = [f"kiln_var {name}" for name in op.operands]
    if op.arity == VARIADIC:
        operands = [f"const kiln_var *{op.operands[0]}", "int count"]
    attributes = [TYPES[each.type] + each.name for each in op.attributes]
    return f"kiln_var kiln_{op.name}({', '.join(['kiln_program *p', *operands, *attributes])})"


def encode_attribute(attribute: Attribute) -> str:
    """Returns a call of a macro of frontend/program/builder/instruction_macros.h."""
    if attribute.type == "string":
        return f'STRING("{attribute.name}", {attribute.name})'
    return f"{attribute.type.upper()}({attribute.name})"


def format_definition(op: Op) -> str:
    parts = []
    if op.arity == VARIADIC:
        parts.append(f".operands = {op.operands[0]}, .operand_count = count")
    elif op.operands:
        parts.append(f"OPERANDS({', '.join(op.operands)})")
    if op.attributes:
        parts.append(f"ATTRIBUTES({', '.join(map(encode_attribute, op.attributes))})")
    return f"{format_prototype(op)} {{\nreturn APPEND({', '.join(parts)});\n}}"


def generate_header(ops: list[Op]) -> str:
    declared = [f"/// {op.doc}\n{format_prototype(op)};" for op in ops if op.header == "ops.h"]
    return HEADER.format(notice=NOTICE, declarations="\n\n".join(declared))


def generate_source(ops: list[Op]) -> str:
    include = '#include "frontend/program/builder/instruction_macros.h"'
    preamble = f"// The functions of kiln/ops.h.\n// {NOTICE}\n{include}"
    definitions = [format_definition(op) for op in ops if op.header == "ops.h"]
    return "\n\n".join([preamble, *definitions]) + "\n"
