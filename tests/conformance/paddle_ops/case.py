"""A case is one small Paddle model, with many ops or attribute values as its outputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import paddle

from tests.conformance.cases import Input, record_labels

CASES = []


class Model(paddle.nn.Layer):
    def __init__(self, function, layers):
        super().__init__()
        self.function = function
        self.layers = paddle.nn.LayerList(layers)
        self.labels = {}

    def forward(self, inputs):
        return list(record_labels(self.function(*inputs, *self.layers), self.labels))


@dataclass(frozen=True)
class Case:
    function: Callable
    inputs: tuple[Input, ...]
    layers: Callable
    is_fixture: bool
    uses_eager_mode: bool = False
    """Whether the outputs come from calling the model, because the executor runs an op wrongly."""

    @property
    def name(self):
        return self.function.__name__

    def export(self, directory, dynamic):
        """Saves the model. Returns its inputs by name, and Paddle's outputs, each with a label."""
        paddle.seed(0)
        model = Model(self.function, self.layers())
        model.eval()
        random = np.random.default_rng(0)
        values = {
            f"x{i}": declaration.make_value(random) for i, declaration in enumerate(self.inputs)
        }
        specs = [
            paddle.static.InputSpec(
                declaration.get_declared_shape(dynamic), declaration.dtype, name
            )
            for name, declaration in zip(values, self.inputs, strict=True)
        ]
        paddle.jit.save(model, f"{directory}/inference", [specs])
        if self.uses_eager_mode:
            outputs = [y.numpy() for y in model([paddle.to_tensor(x) for x in values.values()])]
        else:
            outputs = run_saved_model(directory, values)
        return values, list(zip(model.labels.values(), outputs, strict=True))


def run_saved_model(directory, inputs):
    """Returns Paddle's outputs for the model saved in `directory`, without optimisations."""
    with paddle.pir_utils.IrGuard(), paddle.static.scope_guard(paddle.static.Scope()):
        executor = paddle.static.Executor(paddle.CPUPlace())
        program, names, fetch_targets = paddle.static.load_inference_model(
            f"{directory}/inference", executor
        )
        feeds = {name: inputs[name] for name in names}
        # return_numpy would reject a result that has a LoD.
        outputs = map(np.array, executor.run(program, feeds, fetch_targets, return_numpy=False))
        return [  # An empty tensor may have no storage, and then no dtype of its own.
            y if y.size else y.astype(paddle.base.data_feeder.convert_dtype(target.dtype))
            for y, target in zip(outputs, fetch_targets, strict=True)
        ]


def case(*inputs, layers=list, is_fixture=False, uses_eager_mode=False):
    """Registers a generator of outputs, which takes the inputs and then the layers.

    Paddle converts branches and loops only in functions that are not generators, so a case with
    control flow returns its outputs. If `is_fixture` is set, ./dev test also runs the case.
    """

    def register(function):
        CASES.append(Case(function, inputs, layers, is_fixture, uses_eager_mode))
        return function

    return register
