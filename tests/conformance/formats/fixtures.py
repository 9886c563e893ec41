"""Rewrites the ONNX and TensorFlow fixtures of ./dev test."""

import shutil
from pathlib import Path

import onnx

from tests.conformance.cases import save_fixture
from tests.conformance.formats import (
    onnx_cases,
    onnx_contrib_cases,
    onnx_control_cases,
    onnx_decoders,
    onnx_quantized_cases,
    onnx_setting_cases,
    saved_model_cases,
    tensorflow_cases,
    tensorflow_scenarios,
)

FIXTURES = Path(__file__).parents[2] / "frontend"

for name, module in (
    ("onnx", onnx_cases),
    ("onnx_contrib", onnx_contrib_cases),
    ("onnx_control", onnx_control_cases),
    ("onnx_settings", onnx_setting_cases),
    ("onnx_quantized", onnx_quantized_cases),
    ("saved_model", saved_model_cases),
    ("tensorflow", tensorflow_cases),
):
    directory = FIXTURES / name
    shutil.rmtree(directory, ignore_errors=True)
    for case in module.CASES:
        if case.is_fixture:
            save_fixture(case, directory / case.name)

for case in onnx_decoders.DECODERS:
    onnx_decoders.save_decoder(case, FIXTURES.parent / "examples" / "decoders" / case.name)

for case in saved_model_cases.REJECTED_CASES:
    case.save_model(FIXTURES / "saved_model" / "refused" / case.name, dynamic=True)

for scenario in tensorflow_scenarios.SCENARIOS:
    scenario.save_fixture(FIXTURES / "tensorflow" / "scenarios" / scenario.name)

(FIXTURES / "refused").mkdir(exist_ok=True)
for case in (
    onnx_cases.REJECTED_CASES
    + onnx_contrib_cases.REJECTED_CASES
    + onnx_quantized_cases.REJECTED_CASES
):
    onnx.save(
        case.build_model(dynamic=True, random=None), FIXTURES / "refused" / f"{case.name}.onnx"
    )
