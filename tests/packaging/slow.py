"""Installation methods that build the committed sources from scratch, for `./dev packaging`."""

import sys

import numpy as np
import pytest

from tests.support.installs import create_clean_environment
from tests.support.manual import assert_reads_digits, read_examples, write_first_program
from tests.support.programs import MODEL, ROOT, Y, assert_close, get_command_output


@pytest.fixture
def user_options(tmp_path):
    return {"cwd": tmp_path, "env": create_clean_environment(tmp_path)}


def test_a_subproject_from_a_git_url(tmp_path, user_options):
    write_first_program(tmp_path)
    wrap = read_examples("docs/install.md", "ini")[0].code.replace("/path/to/kiln", str(ROOT))
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects/kiln.wrap").write_text(wrap)
    get_command_output("meson", "setup", "out", "--force-fallback-for=kiln", **user_options)
    get_command_output("ninja", "-C", "out", **user_options)
    assert_reads_digits(tmp_path / "out/classify", user_options["env"])


def test_the_tarball_builds_and_passes(tmp_path, user_options):
    get_command_output("git", "clone", ROOT, ".", **user_options)
    get_command_output("meson", "setup", "out", **user_options)
    assert "1/1 kiln OK" in " ".join(
        get_command_output("meson", "dist", "-C", "out", **user_options).split()
    )
    assert list(tmp_path.glob("out/meson-dist/kiln-*.tar.xz"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(source, tmp_path, user_options):
    get_command_output(sys.executable, "-m", "venv", "venv", **user_options)
    python, package = tmp_path / "venv/bin/python", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        get_command_output(
            sys.executable, "-m", "pip", "wheel", "--no-deps", package, **user_options
        )
        (package,) = tmp_path.glob("kiln-*.whl")
    get_command_output(python, "-m", "pip", "install", package, **user_options)
    script = (
        "import kiln, numpy, sys; f = kiln.load(sys.argv[1]).compile();"
        "numpy.save('y', f(numpy.load(sys.argv[2]))); assert f.info.compiled"
    )
    get_command_output(python, "-c", script, MODEL, MODEL / "x.npy", **user_options)
    assert_close(np.load(tmp_path / "y.npy"), Y)
    assert list(tmp_path.glob("venv/lib/*/site-packages/kiln/py.typed"))
