"""Runs TensorFlow's graphs in this process, several times on one executable."""

import tempfile
from pathlib import Path

import numpy as np

import kiln

RELATIVE_TOLERANCE = 1e-5


def load_graph(graph):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "graph.pb").write_bytes(graph.SerializeToString())
        return kiln.load(directory)


def assert_outputs_match(actual, expected, absolute_tolerance=0):
    """Uses a relative tolerance per element, which detects errors in a function's tails."""
    for name, value in expected.items():
        np.testing.assert_allclose(
            actual[name],
            np.asarray(value),
            RELATIVE_TOLERANCE * (value.dtype.kind == "f"),
            absolute_tolerance,
            err_msg=name,
            strict=True,
        )
        assert value.dtype.kind == "f" or np.array_equal(actual[name], value), name


def check_scenario(scenario):
    graph = scenario.build_graph()
    executable = load_graph(graph).compile()
    for run, inputs, expected in scenario.run_reference(graph):
        try:
            actual, message = executable.run(inputs), ""
        except kiln.KilnError as error:
            actual, message = {}, str(error)
        assert bool(message) == bool(run.error), f"{run}: {message or 'no error'}"
        assert run.error in message, f"{run}: {message}"
        assert_outputs_match(actual, expected)
    return f"{len(scenario.runs)} runs"
