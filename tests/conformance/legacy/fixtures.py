"""Rewrites the Paddle 2 fixtures of ./dev test. Under Paddle 3, it rewrites only the
ops that Paddle 3 saves in this format."""

import shutil
from pathlib import Path

import numpy as np

from tests.conformance.cases import save_fixture
from tests.conformance.legacy import models, ops
from tests.conformance.legacy.case import IS_PADDLE_2, drop_call_stacks

FIXTURES = Path(__file__).parents[2] / "frontend" / "legacy"


def save_cases(cases, parent):
    shutil.rmtree(parent, ignore_errors=True)
    for case in cases:
        save_fixture(case, parent / case.name)
        drop_call_stacks(parent / case.name)


def save_model(function):
    directory, x = FIXTURES / function.__name__, models.make_random_array(2, 3, 8, 6)
    models.export_model(function, directory)
    drop_call_stacks(directory)
    np.save(directory / "x.npy", x)
    np.save(directory / "y.npy", models.run_paddle(directory, x))


if IS_PADDLE_2:
    save_cases([case for case in ops.CASES if case.is_fixture], FIXTURES / "ops")
    for function in models.FIXTURE_MODELS:
        save_model(function)
else:
    save_cases(ops.CHANGED_IN_PADDLE_3, FIXTURES / "ops_of_paddle_3")
