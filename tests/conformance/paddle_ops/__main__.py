"""Rewrites the fixtures of ./dev test: the dynamic export of each case with `is_fixture` set."""

import shutil

from tests.conformance.cases import save_fixture
from tests.conformance.paddle_layers import FIXTURES
from tests.conformance.paddle_ops import CASES

shutil.rmtree(FIXTURES / "ops", ignore_errors=True)
for case in CASES:
    if case.is_fixture:
        directory = FIXTURES / "ops" / case.name
        save_fixture(case, directory)
        for unused in directory.glob("*.info"):
            unused.unlink()
