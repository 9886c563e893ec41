"""Exports a group of layers or functions as one model, in any of Paddle's formats."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial

import paddle
from paddle import nn

from tests.conformance.cases import Input
from tests.conformance.legacy import case as legacy


class Format(Enum):
    JSON = "JSON"
    PDMODEL_2 = "Paddle 2's .pdmodel"
    PDMODEL_3 = "Paddle 3's .pdmodel"


# Paddle 3 cannot save many ops in a .pdmodel, so it saves only the layers that Paddle 2 lacks.
DEFAULT_FORMATS = frozenset({Format.JSON, Format.PDMODEL_2})
PADDLE_3_FORMATS = frozenset({Format.JSON, Format.PDMODEL_3})
ONLY_JSON, ONLY_PADDLE_2 = frozenset({Format.JSON}), frozenset({Format.PDMODEL_2})


@dataclass(frozen=True)
class Row:
    name: str
    create_layer: Callable
    inputs: tuple[Input, ...]
    formats: frozenset[Format] = DEFAULT_FORMATS
    """The formats in which Paddle can export it."""
    create_reference: Callable | None = None
    """An equivalent layer, if Paddle cannot run this one's .pdmodel."""


class Function(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def layer_row(name, *arguments, formats=DEFAULT_FORMATS, **options):
    """The row of paddle.nn's layer `name`. Each `Input` in `arguments` is one of its inputs."""
    inputs = tuple(argument for argument in arguments if isinstance(argument, Input))
    settings = [argument for argument in arguments if not isinstance(argument, Input)]
    return Row(name, lambda: getattr(nn, name)(*settings, **options), inputs, formats)


def function_row(name, function, *inputs, formats=DEFAULT_FORMATS, reference=None):
    create_reference = reference and partial(Function, reference)
    return Row(name, partial(Function, function), inputs, formats, create_reference)


def create_layers(rows, uses_references=False):
    """Biases and scales are random too, where they would be 0 and 1 by default."""
    nn.initializer.set_global_initializer(*[nn.initializer.Uniform(-0.5, 0.5)] * 2)
    try:
        layers = [
            ((uses_references and row.create_reference) or row.create_layer)() for row in rows
        ]
    finally:
        nn.initializer.set_global_initializer(None)
    for layer in layers:
        layer.eval()
    return layers


@dataclass(frozen=True)
class Group:
    rows: list[Row]
    format: Format

    def export(self, directory, dynamic):
        """Saves the model. Returns its inputs by name, and Paddle's outputs, each with a label."""
        inputs, labels = tuple(each for row in self.rows for each in row.inputs), {}

        def apply_layers(*arguments, uses_references=False):
            layers = arguments[len(inputs) :] or create_layers(self.rows, uses_references)
            first, count = 0, 0
            for row, layer in zip(self.rows, layers, strict=True):
                results = paddle.utils.flatten(layer(*arguments[first : first + len(row.inputs)]))
                first += len(row.inputs)
                for index, result in enumerate(results):
                    labels[count] = f"{row.name}, result {index}"
                    count += 1
                    yield paddle.assign(result)  # Paddle saves a repeated output only once.

        if self.format is Format.JSON:
            from tests.conformance.paddle_ops.case import Case  # Paddle 2 cannot import it.

            case = Case(apply_layers, inputs, partial(create_layers, self.rows), is_fixture=False)
        else:
            case = legacy.Case(
                partial(apply_layers, uses_references=True), inputs, is_fixture=False
            )
        values, outputs = case.export(directory, dynamic)
        if self.format is not Format.JSON and any(row.create_reference for row in self.rows):
            legacy.Case(apply_layers, inputs, is_fixture=False).save(directory, dynamic)
        return values, [(labels[index], y) for index, (_, y) in enumerate(outputs)]
