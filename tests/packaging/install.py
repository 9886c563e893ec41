"""A relocated installation, used from outside the checkout as docs/install.md says."""

import re

import numpy as np
import pytest

import kiln
from tests.support.installs import create_clean_environment, find_installed_file, install
from tests.support.manual import assert_reads_digits, read_examples, write_first_program
from tests.support.programs import MODEL, ROOT, Y, assert_close, get_command_output


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("install"))


@pytest.fixture
def user_options(prefix, tmp_path):
    """The subprocess options of a user's commands, in a directory that holds the first program."""
    write_first_program(tmp_path)
    pkg_config_path = str(find_installed_file(prefix, "pkgconfig"))
    return {
        "cwd": tmp_path,
        "env": create_clean_environment(prefix.parent, PKG_CONFIG_PATH=pkg_config_path),
    }


@pytest.mark.parametrize("compiler", ["cc -std=c11", "c++ -std=c++11 -x c++"])
def test_pkg_config(compiler, user_options):
    (block,) = [
        each for each in read_examples("docs/install.md", "sh") if "pkg-config" in each.code
    ]
    line = block.code.splitlines()[-1].replace(
        "cc", f"{compiler} -Wall -Wextra -pedantic -Werror", 1
    )
    get_command_output("sh", "-c", line, **user_options)
    assert_reads_digits(user_options["cwd"] / "classify", user_options["env"])


def test_cmake(prefix, user_options):
    get_command_output("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", **user_options)
    get_command_output("cmake", "--build", "out", **user_options)
    assert_reads_digits(user_options["cwd"] / "out/classify", user_options["env"])


def test_meson(user_options):
    get_command_output("meson", "setup", "out", **user_options)
    get_command_output("ninja", "-C", "out", **user_options)
    assert_reads_digits(user_options["cwd"] / "out/classify", user_options["env"])


def test_each_header_compiles_alone_as_c_and_as_cpp(prefix):
    headers = sorted((prefix / "include/kiln").iterdir())
    assert [h.name for h in headers] == sorted(h.name for h in ROOT.glob("include/kiln/*"))
    for language in ("c", "c++"):
        flags = [
            "-fsyntax-only",
            "-Wall",
            "-Wextra",
            "-pedantic",
            "-Werror",
            "-I",
            prefix / "include",
        ]
        get_command_output("cc", *flags, "-x", language, *headers)


def test_the_library_is_versioned_and_no_file_has_a_build_path(prefix):
    library = find_installed_file(prefix, f"libkiln.so.{kiln.__version__}")
    assert "soname: [libkiln.so.0]" in get_command_output("readelf", "--dynamic", library)
    for path in (each for each in prefix.rglob("*") if each.is_file()):
        assert bytes(ROOT) + b"/" not in path.read_bytes(), path
        assert b"/usr/local" not in path.read_bytes(), path


def test_the_command_makes_a_bundle_that_runs_with_no_compiler(prefix, user_options):
    command = prefix / "bin/kiln"
    assert "avx2" in get_command_output(
        command, "compile", MODEL, "-o", "m.kiln", "--target", "avx2", **user_options
    )
    no_compiler_options = {"cwd": user_options["cwd"], "env": {"KILN_COMPILER": "/absent"}}
    get_command_output(
        command,
        "run",
        "m.kiln",
        "--input",
        MODEL / "x.npy",
        "--output-dir",
        ".",
        **no_compiler_options,
    )
    assert_close(np.load(user_options["cwd"] / "fetch_name_0.npy"), Y)


def test_the_man_page_and_the_manual_have_every_command_and_option(prefix):
    usage = get_command_output(prefix / "bin/kiln", "--help")
    words = re.findall(r"--[a-z-]+|kiln \w+", usage)
    assert len(words) > 15
    man = find_installed_file(prefix, "kiln.1").read_text().replace("\\-", "-")
    for page in (man, (ROOT / "docs/command.md").read_text()):
        assert [word for word in words if word not in page] == []
