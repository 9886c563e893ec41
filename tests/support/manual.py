"""The manual's examples."""

import re
from typing import NamedTuple

from tests.support.programs import ROOT, get_command_output

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/ocr/README.md"]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


class Example(NamedTuple):
    code: str
    expected_output: str
    """The text block that follows the code, or ""."""


def read_examples(page, language):
    blocks = BLOCK.findall((ROOT / page).read_text())
    return [
        Example(code, expected_output) for kind, code, expected_output in blocks if kind == language
    ]


def write_first_program(directory):
    """Writes the first program of docs/install.md, and its build files, to `directory`."""
    files = {"c": "main.c", "cmake": "CMakeLists.txt", "meson": "meson.build"}
    for language, name in files.items():
        (directory / name).write_text(read_examples("docs/install.md", language)[0].code)


def assert_reads_digits(program, environment):
    """The first program must print the labels of the data set."""
    digits = ROOT / "examples/digits"
    for line in (digits / "digits.txt").read_text().splitlines()[:3]:
        label, pixels = line.split(" ", 1)
        assert get_command_output(program, digits, input=pixels, env=environment) == f"{label}\n"
