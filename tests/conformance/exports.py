"""Real ONNX models at several sizes, against ONNX Runtime."""

from functools import partial

from bench import compute_relative_error
from bench.engines import load_onnx_runtime, read_input_names
from bench.exports import DISTILGPT2, EXPORTS, MINILM
from tests.conformance.command import TARGETS, check_errors, run_each_size

TEXT_SIZES = ((1, 128), (3, 17), (2, 1), (1, 300))
"""(batch size, sequence length)"""


def check_export(model):
    directory = model.get_directory(None)
    reference, errors = load_onnx_runtime(directory, 2), []
    sizes = (
        TEXT_SIZES if model in (MINILM, DISTILGPT2) else [(batch, *model.shape) for batch in (1, 2)]
    )
    input_tuples = [model.make_inputs(batch, tuple(shape)) for batch, *shape in sizes]
    input_sets = [
        dict(zip(read_input_names(directory), inputs, strict=True)) for inputs in input_tuples
    ]
    expected = [reference(*inputs) for inputs in input_tuples]
    for target in TARGETS[:2]:
        for outputs, y in zip(run_each_size(directory, input_sets, target), expected, strict=True):
            errors.append(compute_relative_error(outputs[0], y))
    return check_errors(errors)


def list_checks():
    for model in EXPORTS:
        yield f"ONNX {model.name}", partial(check_export, model)
