"""Runs a model through the kiln command, as a user would."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench import BUILD_DIRECTORY

TOLERANCE = 1e-4
TARGETS = ("avx512", "avx2", "portable")


class CommandError(Exception):
    """The command exited with status 1. The message is its standard error."""


def run_model(model, inputs, target=TARGETS[0]):
    """Returns all outputs for the dictionary `inputs`, and the number of kernels compiled."""
    with tempfile.TemporaryDirectory() as directory:
        options = ["--output-dir", f"{directory}/outputs", "--json"]
        for index, (name, value) in enumerate(inputs.items()):
            np.save(Path(directory, f"{index}.npy"), value)
            options += ["--input", f"{name}={directory}/{index}.npy"]
        environment = {**os.environ, "KILN_ISA": target}
        command = [BUILD_DIRECTORY / "kiln", "run", model, *options]
        process = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=600
        )
        if process.returncode == 1:
            raise CommandError(process.stderr)
        process.check_returncode()
        report = json.loads(process.stdout)
        return [np.load(output["file"]) for output in report["outputs"]], report["compiled"]


def run_single_input(model, x, target=TARGETS[0]):
    """Returns the first output for the input `x`, and the number of kernels compiled."""
    outputs, compiled_count = run_model(model, {"x": x}, target)
    return outputs[0], compiled_count


def run_each_size(model, input_sets, target):
    """Yields the outputs for each dictionary in `input_sets`. Only the first may compile."""
    for index, inputs in enumerate(input_sets):
        outputs, compiled_count = run_model(model, inputs, target)
        assert index == 0 or compiled_count == 0, f"a new size compiled {compiled_count} kernels"
        yield outputs


def check_errors(errors):
    """Asserts that all `errors` are within TOLERANCE, and returns the text for the report."""
    assert np.max(errors) <= TOLERANCE, errors  # Unlike max, np.max propagates NaN.
    return f"error {max(errors):.1e}"
