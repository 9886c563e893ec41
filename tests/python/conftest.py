"""Fixtures for every test of the Python package."""

import faulthandler
import os

import pytest

TIMEOUT_SECONDS = 120


@pytest.fixture(autouse=True)
def exit_on_timeout(capfd):
    """Turns a deadlock, or a run that ignores signals, into a failure with a traceback."""
    with capfd.disabled():
        stderr = os.dup(2)
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True, file=stderr)
    yield
    faulthandler.cancel_dump_traceback_later()
    os.close(stderr)
