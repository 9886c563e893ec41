#!/usr/bin/env python3
"""Checks that each directory includes only what the architecture allows it to."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')

PUBLIC = ("include/",)
BASE = (*PUBLIC, "base/")
HLIR = (*BASE, "target/", "hlir/")
IMPORTER = (*BASE, "frontend/importers/common/")
PROGRAM = (*HLIR, "ops/", "frontend/program/")  # A program holds the graph that its ops lower to.
GCCJIT = "libgccjit.h"

# What each component may include besides itself. A file belongs to the longest entry that is a
# prefix of its path. Tests have no entry, since they may include anything but libgccjit.
RULES: dict[str, tuple[str, ...]] = {
    "include/": (),
    "base/": PUBLIC,
    "target/": BASE,
    "hlir/": HLIR,
    "ops/": HLIR,
    "frontend/": PROGRAM,  # Its top level chooses among the importers and the saved formats.
    "frontend/program/": PROGRAM,
    "frontend/importers/common/": BASE,
    "frontend/importers/common/import.c": (*IMPORTER, "frontend/program/"),  # For dim_import.
    "frontend/importers/onnx/": IMPORTER,
    "frontend/importers/paddle/": IMPORTER,
    "frontend/importers/tensorflow/": IMPORTER,
    "frontend/serialization/": (*PROGRAM, *IMPORTER, "frontend/model_path.h"),
    "jit/": HLIR,
    "jit/compiler/": (*BASE, "target/", "jit/ir/", "jit/cache/precompiled.h", GCCJIT),
    "plan/": (*HLIR, "jit/"),
    "runtime/": (*HLIR, "jit/", "plan/"),
    "driver/": (*HLIR, "frontend/", "jit/", "plan/", "runtime/"),
    "cli/": (*PUBLIC, "base/temporary_file.h"),  # Which needs only libc: the command compiles it.
    "python/": PUBLIC,
    "examples/": PUBLIC,
    "bench/": (*PUBLIC, "cli/machine.h"),  # Which is not part of the library.
    "tools/precompile.c": (*HLIR, "jit/", "plan/", "driver/"),
    "tools/": (*BASE, "frontend/", "ops/"),  # They print the library's own tables.
}


def resolve_header(name: str, source: Path) -> str | None:
    """A header's path in the repository, or None for the system's and for generated ones."""
    if "libgccjit" in name:
        return GCCJIT
    for directory in (source.parent, ROOT, ROOT / "include"):
        header = (directory / name).resolve()
        if header.is_file() and header.is_relative_to(ROOT):
            return header.relative_to(ROOT).as_posix()
    return None


def find_violated_rule(path: str, header: str) -> str | None:
    component = max((each for each in RULES if path.startswith(each)), key=len, default=None)
    if component != "jit/compiler/" and header.startswith((GCCJIT, "jit/compiler/")):
        return "only jit/compiler/ may include libgccjit or its own headers"
    if component is None:
        return (
            None if path.startswith("tests/") else "its directory has no entry in tools/includes.py"
        )
    allowed = tuple(dict.fromkeys((component, *RULES[component])))
    return (
        None if header.startswith(allowed) else f"{component} may include only {' '.join(allowed)}"
    )


def find_violations(source: Path) -> Iterator[str]:
    path = source.relative_to(ROOT).as_posix()
    for line_number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        header = match and resolve_header(match[1], source)
        if header and (rule := find_violated_rule(path, header)):
            yield f"{path}:{line_number}: includes {header}, but {rule}"


def main() -> int:
    directories = (each for each in ROOT.iterdir() if each.name not in ("build", ".git"))
    sources = sorted(source for directory in directories for source in directory.rglob("*.[ch]"))
    violations = [violation for source in sources for violation in find_violations(source)]
    for violation in violations:
        print(violation)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
