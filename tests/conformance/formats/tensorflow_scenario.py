"""A scenario is one graph and a sequence of runs, of which TensorFlow may reject some.

Kiln runs the sequence on one context. It must give the same outputs, and reject the same runs.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.conformance.formats.tensorflow_case import (
    FROZEN,
    build_graph,
    list_outputs,
    run_graph,
    tf,
)

SCENARIOS = []


@dataclass(frozen=True)
class Run:
    inputs: tuple
    error: str
    """A substring of Kiln's error message if TensorFlow rejects the run, and otherwise empty."""


def accept(*inputs):
    return Run(inputs, "")


def reject(error, *inputs):
    return Run(inputs, error)


def declare(dtype, *shape):
    return tf.TensorSpec(shape, dtype)


def run_kernels(graph, inputs, outputs):
    """Returns TensorFlow's outputs by name, without its optimizer, which drops some checks."""
    return dict(zip(outputs, run_graph(graph, inputs, outputs, optimizes=False), strict=True))


@dataclass(frozen=True)
class Scenario:
    name: str
    function: Callable
    specs: tuple[tf.TensorSpec, ...]
    runs: tuple[Run, ...]
    form: str

    def build_graph(self):
        specs = [tf.TensorSpec.from_spec(spec, f"x{i}") for i, spec in enumerate(self.specs)]
        function = tf.autograph.experimental.do_not_convert(lambda *x: list(self.function(*x)))
        return build_graph(function, specs, self.form)

    def run_reference(self, graph):
        """Yields each run, its inputs and TensorFlow's outputs, by name in the graph's order."""
        names = [node.name for node in graph.node]
        consumed_names = {
            edge.lstrip("^").split(":")[0] for node in graph.node for edge in node.input
        }
        outputs = [name for name in list_outputs(graph) if name not in consumed_names]
        for run in self.runs:
            values = {
                f"x{i}": np.asarray(value, spec.dtype.as_numpy_dtype)
                for i, (value, spec) in enumerate(zip(run.inputs, self.specs, strict=True))
            }
            inputs = {name: values[name] for name in names if name in values}
            try:
                results = run_kernels(graph, inputs, outputs)
            except tf.errors.OpError:
                if not run.error:
                    raise
                results = {}
            assert not (run.error and results), f"TensorFlow accepts {run.inputs}"
            yield run, inputs, results

    def save_fixture(self, directory):
        """Saves the graph for ./dev test, with each run's inputs, outputs and error line."""
        directory.mkdir(parents=True)
        graph = self.build_graph()
        (directory / "graph.pb").write_bytes(graph.SerializeToString())
        (directory / "errors.txt").write_text("".join(f"{run.error or '-'}\n" for run in self.runs))
        with (directory / "tensors.npy").open("wb") as file:
            for _, inputs, outputs in self.run_reference(graph):
                for tensor in (*inputs.values(), *outputs.values()):
                    np.save(file, tensor)


def scenario(specs, *runs, forms=(FROZEN,)):
    """Registers a function of inputs with these specs, which yields the outputs."""

    def register(function):
        for form in forms:
            name = function.__name__ if len(forms) == 1 else f"{function.__name__}_{form}"
            SCENARIOS.append(Scenario(name, function, tuple(specs), runs, form))
        return function

    return register
