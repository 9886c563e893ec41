"""Runs every ONNX op with each axis of its inputs empty, on models taken from the node tests.

An empty axis is declared both as a static 0 and as a symbol. With a symbol, the empty input is run
first, and again after the test's own input.
"""

import multiprocessing
import re
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

import kiln
from tests.conformance.formats.onnx_nodes import IN_SCOPE, as_array, classify_model, load_node_tests

MAX_TESTS_PER_OP = 4
KILN_TIMEOUT_SECONDS = 120
ONNX_RUNTIME_TIMEOUT_SECONDS = 3
"""ONNX Runtime crashes or hangs on some empty inputs."""

EXPECTED_ERRORS = re.compile(
    "must have a static element count"  # A shape whose length is dynamic has no static rank.
    r"|filter.shape\[[2-4]\] is 0|the filter's spatial size cannot be dynamic"
    '|reshape "selected_indices"'  # NonMaxSuppression's thresholds must be scalars.
)
"""For inputs that both oracles accept, but that are invalid or that Kiln rejects at any size."""


class ChildError(Exception):
    """A child process crashed or timed out."""


def run_in_child(function, *arguments, timeout=KILN_TIMEOUT_SECONDS):
    """Returns what `function` returns in a forked process."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function(*arguments)))
    child.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            child.kill()
        return receiver.recv()
    except EOFError:
        child.join()
        raise ChildError(f"exit code {child.exitcode}") from None
    finally:
        child.join()


def select_tests():
    """Yields up to MAX_TESTS_PER_OP tests per op, with distinct attribute names or input ranks."""
    tests_by_op = defaultdict(dict)
    for test in load_node_tests():
        graph = test.model.graph
        if "_expanded" in test.name or classify_model(test.model) != IN_SCOPE:
            continue
        ranks = tuple(len(value_info.type.tensor_type.shape.dim) for value_info in graph.input)
        names = tuple(attribute.name for attribute in graph.node[-1].attribute)
        tests_by_op[graph.node[-1].op_type].setdefault((ranks, names), test)
    for tests in tests_by_op.values():
        indices = np.unique(np.linspace(0, len(tests) - 1, MAX_TESTS_PER_OP).astype(int))
        yield from (list(tests.values())[index] for index in indices)


def list_axis_sets(inputs):
    """Sets of (input name, axis) to make empty: each axis alone, and with the axes of its size that
    may have to match it.
    """
    sizes = {(name, axis): x.shape[axis] for name, x in inputs.items() for axis in range(x.ndim)}
    axis_sets = {}
    for (name, axis), size in sizes.items():
        equal_axes = [key for key in sizes if sizes[key] == size]
        negative_axis = axis - inputs[name].ndim
        for axes in (
            [(name, axis)],
            [key for key in equal_axes if key[1] == axis],
            [key for key in equal_axes if key[1] - inputs[key[0]].ndim == negative_axis],
            equal_axes,
        ):
            axis_sets[tuple(axes)] = None
    return list(axis_sets)


def declare_axes(model, axes, is_dynamic):
    """Returns a copy of `model` whose `axes` are symbols or 0, without declared output shapes."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    value_infos = {value_info.name: value_info for value_info in copy.graph.input}
    for name, axis in axes:
        dimension = value_infos[name].type.tensor_type.shape.dim[axis]
        if is_dynamic:
            dimension.dim_param = f"{name}_{axis}"
        else:
            dimension.dim_value = 0
    for value_info in copy.graph.output:
        value_info.type.tensor_type.ClearField("shape")
    return copy


def slice_to_empty(inputs, axes):
    return {
        name: np.array(x[tuple(slice(0 if (name, i) in axes else None) for i in range(x.ndim))])
        for name, x in inputs.items()
    }


def run_reference(model, inputs):
    try:
        with warnings.catch_warnings(action="ignore"):
            return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, inputs)]
    except Exception:
        return None


def run_onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    model.ir_version = min(model.ir_version, 10)
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    except Exception:
        return None


def run_oracles(model, inputs):
    """Returns the outputs of the reference evaluator and of ONNX Runtime, or None for a failure."""
    if model.graph.node[0].op_type == "LSTM" and inputs["X"].size == 0:
        return run_reference(model, inputs), None  # ONNX Runtime leaves Y_c uninitialised.
    try:
        runtime_outputs = run_in_child(
            run_onnx_runtime, model, inputs, timeout=ONNX_RUNTIME_TIMEOUT_SECONDS
        )
    except ChildError:
        runtime_outputs = None
    return run_reference(model, inputs), runtime_outputs


def try_run(executable, inputs):
    """Returns the list of outputs, or the error message."""
    try:
        return list(
            executable.run({name: inputs[name] for name in executable.input_names}).values()
        )
    except kiln.KilnError as error:
        return str(error)


def run_kiln(model, input_sequence):
    """Returns the result of `try_run` for each dictionary of inputs, on one executable."""
    with tempfile.TemporaryDirectory() as directory:
        onnx.save(model, Path(directory, "model.onnx"))
        try:
            executable = kiln.load(directory).compile(threads=1)
        except kiln.KilnError as error:
            return [str(error)] * len(input_sequence)
    return [try_run(executable, inputs) for inputs in input_sequence]


def are_close(actual, expected):
    return expected is not None and all(
        a.shape == e.shape and np.allclose(a.astype(float), e.astype(float), 1e-2, 1e-4, True)
        for a, e in zip(actual, expected, strict=True)
    )


def describe_outputs(outputs):
    if outputs is None or isinstance(outputs, str):
        return str(outputs)[-200:]
    return ", ".join(f"{y.shape}{y.flat[:2]}" for y in outputs)


def classify_result(actual, oracles):
    """Each oracle accepts some invalid inputs, so Kiln must run only those that both accept."""
    reference, runtime = oracles
    if isinstance(actual, str):
        is_valid = reference is not None and are_close(reference, runtime)
        is_valid &= not EXPECTED_ERRORS.search(actual)
        return "wrong" if is_valid or "internal error" in actual else "rejected"
    if reference is None and runtime is None:
        return "unchecked"
    return "passed" if are_close(actual, reference) or are_close(actual, runtime) else "wrong"


def check_axes(test, inputs, axes):
    """Yields an outcome and its description for each way of running with `axes` empty."""
    empty = slice_to_empty(inputs, axes)
    static, dynamic = (declare_axes(test.model, axes, is_dynamic) for is_dynamic in (False, True))
    oracles = run_oracles(dynamic, empty)
    # An input that no oracle accepts is checked only for crashes, which needs no earlier run.
    is_accepted = any(outputs is not None for outputs in oracles)
    sequence = [empty, inputs, empty] if is_accepted else [empty]
    try:
        static_results, dynamic_results = run_in_child(
            lambda: (run_kiln(static, [empty]), run_kiln(dynamic, sequence))
        )
    except ChildError as error:
        yield "wrong", f"{test.name} {axes}: {error}"
        return
    results = [*static_results, *dynamic_results[::2]]
    for mode, actual in zip(("static", "first run", "later run"), results, strict=False):
        details = "; ".join(map(describe_outputs, (actual, *oracles)))
        yield classify_result(actual, oracles), f"{test.name} {axes}, {mode}: {details}"


def check_test(test):
    value_infos = zip(test.model.graph.input, test.data_sets[0][0], strict=False)
    inputs = {value_info.name: as_array(x) for value_info, x in value_infos}
    if isinstance(run_in_child(run_kiln, test.model, [inputs])[0], str):
        return []  # Kiln rejects the test itself, which the node tests count.
    return [result for axes in list_axis_sets(inputs) for result in check_axes(test, inputs, axes)]


def check_all_ops():
    results = [result for test in select_tests() for result in check_test(test)]
    failures = [description for outcome, description in results if outcome == "wrong"]
    assert not failures, "\n".join(failures)
    counts = Counter(outcome for outcome, _ in results)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())


def list_checks():
    yield "ONNX ops with empty axes", check_all_ops
