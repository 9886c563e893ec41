"""Paddle's ops over their attributes, each exported with static and with dynamic sizes."""

from functools import partial

from tests.conformance import paddle_detection
from tests.conformance.cases import check_case
from tests.conformance.paddle_ops import (  # noqa: F401
    arithmetic,
    control,
    empty,
    movement,
    networks,
    quantization,
    signals,
)
from tests.conformance.paddle_ops.case import CASES, Case

CASES += [
    Case(function, inputs, list, is_fixture)
    for function, inputs, is_fixture in paddle_detection.CASES
]


def list_checks():
    for case in CASES:
        yield f"Paddle ops: {case.name}", partial(check_case, case)
    yield from empty.list_checks()
