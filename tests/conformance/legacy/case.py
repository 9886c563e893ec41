"""Builds and saves a static graph in the protobuf format, which Paddle 3 can also write."""

from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import paddle
from paddle.base.layer_helper import LayerHelper
from paddle.base.proto import framework_pb2

from tests.conformance.cases import Input, record_labels

IS_PADDLE_2 = paddle.__version__.startswith("2.")


@contextmanager
def use_legacy_graphs():
    with (
        nullcontext() if IS_PADDLE_2 else paddle.pir_utils.OldIrGuard(),
        paddle.base.framework._dygraph_guard(None),
        paddle.utils.unique_name.guard(),
        paddle.static.scope_guard(paddle.static.Scope()),
    ):
        yield


def save_graph(directory, declarations, build_outputs):
    """`declarations` has the name, shape and dtype of each argument of `build_outputs`."""
    with use_legacy_graphs():
        paddle.seed(0)
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            inputs = [paddle.static.data(*declaration) for declaration in declarations]
            outputs = build_outputs(*inputs)
        executor = paddle.static.Executor()
        executor.run(startup)
        prefix = f"{directory}/inference"
        paddle.static.save_inference_model(prefix, inputs, outputs, executor, program=main)


def drop_call_stacks(directory):
    """Removes the attributes that record where each op was created, which are most of the file."""
    path = directory / "inference.pdmodel"
    graph = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for block in graph.blocks:
        for op in block.ops:
            for attribute in [a for a in op.attrs if a.name.startswith("op_")]:
                op.attrs.remove(attribute)
    path.write_bytes(graph.SerializeToString())


def run_graph(directory, inputs):
    with use_legacy_graphs():
        executor = paddle.static.Executor()
        program, _, outputs = paddle.static.load_inference_model(f"{directory}/inference", executor)
        # return_numpy would reject a result that has a LoD.
        return [np.array(y) for y in executor.run(program, inputs, outputs, return_numpy=False)]


def append_op(name, inputs, result_dtype="float32", unused=(), result_slot="Out", **attributes):
    """Appends an op that Paddle's Python API no longer creates, and returns its result."""
    helper = LayerHelper(name)
    outputs = {
        slot: helper.create_variable_for_type_inference(result_dtype)
        for slot in (result_slot, *unused)
    }
    helper.append_op(type=name, inputs=inputs, outputs=outputs, attrs=attributes)
    return outputs[result_slot]


def append_unary(name, x, **attributes):
    return append_op(name, {"X": x}, **attributes)


def create_weights(*shape):
    return paddle.static.create_parameter(
        shape, "float32", default_initializer=paddle.nn.initializer.Uniform(-0.5, 0.5)
    )


@dataclass(frozen=True)
class Case:
    """`function` takes the inputs and yields the outputs. ./dev test runs it if `is_fixture`."""

    function: Callable
    inputs: tuple[Input, ...]
    is_fixture: bool

    @property
    def name(self):
        return self.function.__name__

    def save(self, directory, dynamic):
        """Saves the model. Returns its inputs by name, and the labels of its outputs."""
        random, labels = np.random.default_rng(0), {}
        values = {
            f"x{i}": declaration.make_value(random) for i, declaration in enumerate(self.inputs)
        }
        declarations = [
            (name, declaration.get_declared_shape(dynamic), declaration.dtype)
            for name, declaration in zip(values, self.inputs, strict=True)
        ]
        save_graph(
            directory, declarations, lambda *x: list(record_labels(self.function(*x), labels))
        )
        return values, labels.values()

    def export(self, directory, dynamic):
        """Saves the model. Returns its inputs by name, and Paddle's outputs, each with a label."""
        values, labels = self.save(directory, dynamic)
        return values, list(zip(labels, run_graph(directory, values), strict=True))
