"""The project's tools contact no host. The third-party packages here are mocks."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.programs import MODEL, ROOT, get_command_output

VARIABLES = ["ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"]

# Imports a package, as `python -m` does before it runs any module in it.
PROBE = """
import importlib, json, os, sys
importlib.import_module(sys.argv[1])
try:
    import openvino_telemetry
except ImportError:
    print(json.dumps([os.environ.get(name) for name in sys.argv[2:]]))
else:
    sys.exit("openvino_telemetry can be imported")
"""


def create_environment(mock_directory, **variables):
    inherited = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    search_path = os.pathsep.join([str(mock_directory), str(ROOT), *sys.path])
    return inherited | {"PYTHONPATH": search_path} | variables


def read_variables(package, mock_directory, **variables):
    (mock_directory / "openvino_telemetry.py").touch()
    environment = create_environment(mock_directory, **variables)
    return json.loads(
        get_command_output(sys.executable, "-c", PROBE, package, *VARIABLES, env=environment)
    )


@pytest.mark.parametrize("package", ["bench", "tests.conformance", "tests.ops.reference"])
def test_usage_reports_and_downloads_are_off(package, tmp_path):
    assert read_variables(package, tmp_path) == ["1", "1", "1"]


def test_allowing_downloads_leaves_usage_reports_off(tmp_path):
    assert read_variables("bench", tmp_path, HF_HUB_OFFLINE="0") == ["1", "1", "0"]


@pytest.mark.parametrize(
    ("options", "ray_address", "expected"),
    [
        ([], "", "required: --address"),
        (["--address", "local"], "", "'local' is not the address of a running cluster"),
        (["--address", "auto"], "local", "'local' is not the address of a running cluster"),
        (["--address", "auto"], "", "ray.init(auto)"),
    ],
)
def test_the_ray_example_starts_no_cluster(options, ray_address, expected, tmp_path):
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray/util.py").write_text("ActorPool = None")
    (tmp_path / "ray/__init__.py").write_text("def init(address): exit(f'ray.init({address})')")
    example = ROOT / "examples/batch_inference.py"
    result = subprocess.run(
        [sys.executable, example, MODEL, tmp_path, tmp_path, *options],
        env=create_environment(tmp_path, RAY_ADDRESS=ray_address),
        capture_output=True,
        text=True,
    )
    assert expected in result.stderr
