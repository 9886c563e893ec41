"""The slower comparisons with Paddle 2.6."""

from tests.conformance import paddle_api
from tests.conformance.legacy import models, ops
from tests.conformance.runner import run_checks


def list_checks(published_directory):
    yield from models.list_checks(published_directory)
    yield from ops.list_checks(ops.CASES)
    yield from paddle_api.list_checks()


run_checks(list_checks)
