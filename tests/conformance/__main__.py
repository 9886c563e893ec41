"""The slower comparisons with Paddle, and with ONNX Runtime on whole models."""

from tests.conformance import (
    applications,
    bundles,
    classifiers,
    detectors,
    exports,
    paddle_api,
    paddle_formulas,
    paddle_layers,
    paddle_layout,
    paddle_ops,
    published,
    python_package,
    quantized_models,
    vision,
    voices,
)
from tests.conformance.legacy import ops as legacy_ops
from tests.conformance.runner import run_checks


def list_checks(published_directory):
    yield from classifiers.list_checks(published_directory)
    yield from paddle_layers.list_checks()
    yield from paddle_ops.list_checks()
    yield from paddle_api.list_checks()
    yield from vision.list_checks()
    yield from published.list_checks(published_directory)
    yield from paddle_layout.list_checks(published_directory)
    yield from paddle_formulas.list_checks(published_directory)
    yield from legacy_ops.list_checks(legacy_ops.CHANGED_IN_PADDLE_3)
    yield from exports.list_checks()
    yield from detectors.list_checks(published_directory)
    yield from voices.list_checks()
    yield from quantized_models.list_checks()
    yield from bundles.list_checks(published_directory)
    yield from python_package.list_checks(published_directory)
    yield from applications.list_checks()


run_checks(list_checks)
