"""The node tests that the onnx package ships, through the kiln command.

Each runs unmodified: axes and shapes that it passes as inputs stay inputs.
"""

import os
import re
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from tests.conformance.command import CommandError, run_model

MIN_PASS_RATE = 0.99
IN_SCOPE, OUT_OF_SCOPE, OTHER_TYPES = "in scope", "training, random or ml", "other types"
KILN_TYPES = {
    getattr(TensorProto, name)
    for name in "BOOL INT8 UINT8 INT16 INT32 INT64 FLOAT16 BFLOAT16 FLOAT DOUBLE".split()  # noqa: SIM905
}
RANDOM_OP_PREFIXES = ("Random", "Bernoulli", "Multinomial")
BF16_TOLERANCE = 2**-6
"""The tolerance of the onnx package's own test runner."""


def walk_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from walk_nodes(attribute.g)


def is_training(node):
    has_mode = any(
        attribute.name == "training_mode" and attribute.i for attribute in node.attribute
    )
    return "training" in node.domain or has_mode or (node.op_type == "Dropout" and node.input[2:])


def classify_model(model):
    value_infos = [*model.graph.input, *model.graph.output]
    if any(value_info.type.tensor_type.elem_type not in KILN_TYPES for value_info in value_infos):
        return OTHER_TYPES
    for node in walk_nodes(model.graph):
        if (
            is_training(node)
            or node.op_type.startswith(RANDOM_OP_PREFIXES)
            or node.domain == "ai.onnx.ml"
        ):
            return OUT_OF_SCOPE
    return IN_SCOPE


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def assert_output_matches(actual, expected, test):
    tolerance = test.rtol
    if expected.dtype.name == "bfloat16":  # The command writes it as f32.
        expected, tolerance = expected.astype(np.float32), max(tolerance, BF16_TOLERANCE)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        actual.dtype,
        actual.shape,
    )
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, tolerance, test.atol)
    else:
        np.testing.assert_array_equal(actual, expected)


def run_reference_evaluator(test, inputs):
    return ReferenceEvaluator(test.model).run(None, inputs)


def compute_inverse_dft_in_float64(test, inputs):
    x = inputs["x"].astype(np.float64)
    y = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
    return [np.stack([y.real, y.imag], -1).astype(np.float32)]


ORACLE_OVERRIDES = {
    # These expect the op's result from its expansion to log(sum(exp)), which loses that precision.
    r"test_logsoftmax_small_log_probability_float(32|64).*_expanded.*": run_reference_evaluator,
    # These expect float32's rounding noise, which is above their tolerance, where the answer is 0.
    r"test_dft_inverse(_opset19)?": compute_inverse_dft_in_float64,
}
"""Oracles for the tests whose stored outputs are wrong. These count as disputed, not passed."""


def mentions_op_or_value(message, model):
    names = [node.op_type for node in walk_nodes(model.graph)]
    names += [value_info.name for value_info in [*model.graph.input, *model.graph.output]]
    return any(f'{name}"' in message for name in names)


def run_node_test(test):
    """Returns "passed", "disputed", "rejected" or "wrong", and the reason."""
    graph = test.model.graph
    has_supported_types = all(
        value_info.type.tensor_type.elem_type in KILN_TYPES for value_info in graph.input
    )
    oracle = next(
        (
            ORACLE_OVERRIDES[pattern]
            for pattern in ORACLE_OVERRIDES
            if re.fullmatch(pattern, test.name)
        ),
        None,
    )
    is_random = any(node.op_type.startswith(RANDOM_OP_PREFIXES) for node in graph.node)
    with tempfile.TemporaryDirectory() as directory:
        onnx.save(test.model, Path(directory, "model.onnx"))
        try:
            for test_inputs, expected_outputs in test.data_sets:
                pairs = zip(graph.input, test_inputs, strict=False) if has_supported_types else ()
                inputs = {value_info.name: as_array(x) for value_info, x in pairs}
                outputs, _ = run_model(directory, inputs)
                expected_outputs = oracle(test, inputs) if oracle else expected_outputs
                for actual, expected in zip(outputs, expected_outputs, strict=True):
                    if is_random:  # The stored values are one sample, from NumPy's generator.
                        assert_output_matches(actual * 0, as_array(expected) * 0, test)
                    else:
                        assert_output_matches(actual, as_array(expected), test)
        except CommandError as error:
            names_cause = "cannot load" in str(error) and mentions_op_or_value(
                str(error), test.model
            )
            return "rejected" if names_cause else "wrong", str(error)
        except Exception as error:
            return "wrong", repr(error)
    return "disputed" if oracle or is_random else "passed", ""


def load_node_tests():
    with warnings.catch_warnings(action="ignore"):
        return load_model_tests(kind="node")


def format_counts(group, counts):
    outcomes = [
        f"{counts[group, outcome]} {outcome}" for outcome in ("passed", "rejected", "disputed")
    ]
    return f"{group}: {', '.join(outcomes)}"


def check_node_tests():
    tests = load_node_tests()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(run_node_test, tests))
    counts, rejected_ops, failures = Counter(), set(), []
    for test, (outcome, reason) in zip(tests, outcomes, strict=True):
        group = classify_model(test.model)
        counts[group, outcome] += 1
        if outcome == "wrong":
            failures.append(f"{test.name}: {reason}")
        elif outcome == "rejected" and group == IN_SCOPE:
            rejected_ops.update(re.findall(r'op "([^"]*)"', reason))
    assert not failures, "\n".join(failures)
    pass_rate = counts[IN_SCOPE, "passed"] / (
        counts[IN_SCOPE, "passed"] + counts[IN_SCOPE, "rejected"]
    )
    assert pass_rate >= MIN_PASS_RATE, counts
    lines = [f"{pass_rate:.1%} of the undisputed ones in scope pass, with onnx {onnx.__version__}"]
    lines += [format_counts(group, counts) for group in (IN_SCOPE, OUT_OF_SCOPE, OTHER_TYPES)]
    return "\n    ".join([*lines, f"rejected in scope: {' '.join(sorted(rejected_ops))}"])


def list_checks():
    yield "ONNX node tests", check_node_tests
