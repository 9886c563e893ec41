"""Registers the cases that are shared with the protobuf format."""

from tests.conformance import paddle_signals
from tests.conformance.cases import literal_input, normal_input
from tests.conformance.paddle_ops.case import case

case(literal_input([[0.1, 0, 0.6, 0.3]], "float32"))(paddle_signals.random_moments)
case(normal_input(-3, 40))(paddle_signals.transforms)
