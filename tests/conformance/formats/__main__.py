"""The slower comparisons with the onnx package, ONNX Runtime and TensorFlow."""

from functools import partial

from tests.conformance.cases import check_case
from tests.conformance.formats import (
    keras_layers,
    keras_models,
    onnx_cases,
    onnx_contrib_cases,
    onnx_control_cases,
    onnx_empty_axes,
    onnx_nodes,
    onnx_quantized_cases,
    onnx_setting_cases,
    saved_model_cases,
    tensorflow_cases,
    tensorflow_empty,
    tensorflow_result_names,
    tensorflow_scenarios,
)
from tests.conformance.formats.tensorflow_case import FROZEN
from tests.conformance.formats.tensorflow_comparison import check_scenario
from tests.conformance.runner import run_checks


def list_checks(_published_directory):
    for case in onnx_cases.CASES + onnx_contrib_cases.CASES + onnx_quantized_cases.CASES:
        yield f"ONNX ops: {case.name}", partial(check_case, case)
    for case in onnx_control_cases.CASES + onnx_setting_cases.CASES:
        yield f"ONNX ops: {case.name}", partial(check_case, case)
    yield from onnx_nodes.list_checks()
    yield from onnx_empty_axes.list_checks()
    for case in tensorflow_cases.CASES:
        yield f"TensorFlow ops: {case.name}", partial(check_case, case)
    for scenario in tensorflow_scenarios.SCENARIOS:
        yield f"TensorFlow edge cases: {scenario.name}", partial(check_scenario, scenario)
    for case in saved_model_cases.CASES:
        yield f"SavedModel: {case.name}", partial(check_case, case)
    for case in tensorflow_cases.CASES:
        if case.form == FROZEN:
            saved_case = saved_model_cases.convert_op_case(case)
            yield f"SavedModel ops: {case.name}", partial(check_case, saved_case)
    yield "TensorFlow result names", tensorflow_result_names.check_result_names
    yield from tensorflow_empty.list_checks()
    yield from keras_layers.list_checks()
    yield from keras_models.list_checks()


run_checks(list_checks)
