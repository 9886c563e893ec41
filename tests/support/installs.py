"""Installing the build, as a user would."""

import os

from tests.support.programs import BUILD, get_command_output


def install(directory):
    """Returns the prefix, which has been moved since it was installed."""
    staged, prefix = directory / "staged", directory / "moved"
    install_tags = "runtime,devel,man"
    get_command_output(
        "meson",
        "install",
        "-C",
        BUILD,
        "--no-rebuild",
        "--strip",
        "--tags",
        install_tags,
        "--destdir",
        staged,
    )
    (staged / "usr/local").rename(prefix)
    return prefix


def find_installed_file(prefix, name):
    (path,) = prefix.rglob(name)
    return path


def create_clean_environment(directory, **variables):
    """Returns an environment with no reference to the checkout, and an empty cache."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("KILN_", "PYTHONPATH"))}
    return inherited | {"KILN_CACHE_DIR": str(directory / "cache")} | variables
