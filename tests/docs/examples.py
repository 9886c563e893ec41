"""The manual's examples compile, run and print the documented output, and its links resolve."""

import os
import re
import sys

import numpy as np
import pytest

from tests.support.manual import PAGES, read_examples
from tests.support.programs import BUILD, ROOT, get_command_output

CC = ["cc", "-std=c17", "-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]
CC += ["-I", ROOT / "include", "-I", ROOT]


def parametrize_pages(language, start=""):
    pages = [p for p in PAGES if any(e.code.startswith(start) for e in read_examples(p, language))]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def working_directory(tmp_path):
    """A working directory with the files that the examples read. They may write to it."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    pixels = np.loadtxt(ROOT / "examples/digits/digits.txt", np.float32)[:, 1:]
    np.save(tmp_path / "digits.npy", pixels.reshape(-1, 1, 8, 8) / 16)
    return tmp_path


@parametrize_pages("c")
def test_c(page, working_directory):
    """Runs an example with output, compiles a whole file, and finds an excerpt in the source."""
    source, program = working_directory / "example.c", working_directory / "example"
    for code, expected_output in read_examples(page, "c"):
        source.write_text(code)
        if expected_output:
            get_command_output(
                *CC, source, "-o", program, "-L", BUILD, "-lkiln", f"-Wl,-rpath,{BUILD}"
            )
            assert get_command_output(program, cwd=working_directory) == expected_output
        elif "#include" in code:
            get_command_output(*CC, "-fsyntax-only", source)
        else:
            assert any(code in path.read_text() for path in ROOT.glob("ops/*.c")), code


@parametrize_pages("python", "import kiln")
def test_python(page, working_directory):
    """A page's examples are one script."""
    code, expected_output = (
        "".join(parts) for parts in zip(*read_examples(page, "python"), strict=True)
    )
    assert get_command_output(sys.executable, "-c", code, cwd=working_directory) == expected_output


@parametrize_pages("sh", "kiln ")
def test_commands(page, working_directory):
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    for code, expected_output in read_examples(page, "sh"):
        if code.startswith("kiln "):
            assert expected_output in get_command_output(
                "sh", "-ec", code, cwd=working_directory, env=environment
            )


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in list_anchors(target), f"{page.name}: {path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}) |" not in readme] == []
