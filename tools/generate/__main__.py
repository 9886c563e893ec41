"""Reads the tables from standard input, and writes or checks the generated files."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from tools.generate import for_c, for_docs, for_python
from tools.generate.table import ROOT, read_ops


def format_source(path: Path, text: str) -> str:
    tools = Path(sys.executable).parent
    if path.suffix == ".md":
        return text
    command = [tools / "clang-format", f"--assume-filename={path}"]
    if path.suffix == ".py":
        command = [tools / "ruff", "format", f"--stdin-filename={path}"]
    return subprocess.check_output(list(map(str, command)), input=text, text=True)


def main() -> None:
    parser = argparse.ArgumentParser("./dev generate", description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if any file is stale")
    check = parser.parse_args().check
    tables = json.load(sys.stdin)
    ops = read_ops(tables["ops"])
    files = {
        "include/kiln/ops.h": for_c.generate_header(ops),
        "frontend/program/builder/ops.c": for_c.generate_source(ops),
        "python/kiln/ops.py": for_python.generate_module(ops),
        "docs/ops.md": for_docs.generate_page(ops, tables["converters"]),
    }
    for name, text in files.items():
        path = ROOT / name
        expected = format_source(path, text)
        if path.read_text() == expected:
            continue
        if check:
            raise SystemExit(f"{name} is stale: run ./dev generate")
        path.write_text(expected)


main()
