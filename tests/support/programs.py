"""Paths and assertions shared by the Python tests."""

import re
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"

MODEL = ROOT / "tests/frontend/paddle/residual"
"""A small convolutional network, with an input and Paddle's own output for it."""
X, Y = (np.load(MODEL / name) for name in ("x.npy", "y.npy"))


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_raises(error_type, pattern, function, *arguments, **keywords):
    """As pytest.raises, which the conformance environments lack."""
    try:
        function(*arguments, **keywords)
    except error_type as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"{function} did not raise {error_type.__name__}")


def get_command_output(*command, **options):
    """Runs `command`, which must succeed, and returns its standard output."""
    run = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert run.returncode == 0, f"{command}:\n{run.stdout}{run.stderr}"
    return run.stdout
