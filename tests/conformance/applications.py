"""Published applications run unmodified through kiln.onnxruntime, with ONNX Runtime's results."""

import importlib.util
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import kiln.onnxruntime
from bench import compute_relative_error, fetch_published_file
from tests.conformance import application_script
from tests.support.programs import get_command_output

VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
VOICE_RATE, SPEECH_RATE = 22050, 16000
TOLERANCES = {"scores": 1e-4, "confidences": 3e-4, "probabilities": 1e-4, "audio": 2.5e-3}
"""Of the largest value. Every other result must be equal.

Two models amplify rounding, and have about twice ONNX Runtime's own error as their tolerance: its
confidences are 1.4e-4 from float64's, and its optimisation levels differ by 1.2e-3 in the audio.
"""


def link_voice(directory):
    for suffix in ("", ".json"):
        path = fetch_published_file(VOICE[0], VOICE[1] + suffix)
        (directory / f"voice.onnx{suffix}").symlink_to(path)


def write_speech(directory):
    """Writes two utterances, with a second of silence around each."""
    audio = application_script.prepare_piper(directory)()["audio"]
    times = np.arange(0, len(audio), VOICE_RATE / SPEECH_RATE)
    speech, silence = np.interp(times, np.arange(len(audio)), audio), np.zeros(SPEECH_RATE)
    np.save(directory / "speech.npy", np.float32([*silence, *speech, *silence, *speech, *silence]))


def run_application(name, directory, *interpreter_options):
    script = application_script.__file__
    get_command_output(sys.executable, *interpreter_options, script, name, directory)
    return dict(np.load(directory / "results.npz"))


def check_application(name):
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        if name in ("piper-tts", "silero-vad"):
            link_voice(directory)
        if name == "silero-vad":
            write_speech(directory)
        expected = run_application(name, directory)
        actual = run_application(name, directory, "-m", "kiln.onnxruntime")
    assert (actual.pop("engine"), expected.pop("engine")) == ("kiln.onnxruntime", "onnxruntime")
    milliseconds, baseline = (1e3 * results.pop("seconds") for results in (actual, expected))
    for key, value in expected.items():
        assert value.size > 1, key
        if key in TOLERANCES:
            error = compute_relative_error(actual[key], value)
            assert error <= TOLERANCES[key], (key, error)
        else:
            assert np.array_equal(actual[key], value), (actual[key], value)
    return f"{milliseconds:.0f} ms, against ONNX Runtime's {baseline:.0f}"


def get_attributes(value):
    names = [name for name in dir(value) if not name.startswith("_")]
    return {name: getattr(value, name) for name in names if not callable(getattr(value, name))}


def describe_api(module, model_paths):
    yield from (get_attributes(module.SessionOptions()), get_attributes(module.RunOptions()))
    for name in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder", "OrtMemType"):
        yield {key: int(value) for key, value in getattr(module, name).__members__.items()}
    for path in model_paths:
        session = module.InferenceSession(path)
        yield get_attributes(session.get_modelmeta())
        yield from map(str, session.get_inputs() + session.get_outputs())


def check_attribute_values():
    packages = [importlib.util.find_spec(name).origin for name in ("rapidocr", "magika")]
    paths = [path for package in packages for path in Path(package).parent.rglob("*.onnx")]
    descriptions = (describe_api(module, paths) for module in (kiln.onnxruntime, onnxruntime))
    for actual, expected in zip(*descriptions, strict=True):
        assert repr(actual) == repr(expected), (actual, expected)
    return f"{len(paths)} models"


def list_checks():
    yield "kiln.onnxruntime has ONNX Runtime's attribute values", check_attribute_values
    for name in application_script.APPLICATIONS:
        yield f"{name} through kiln.onnxruntime", partial(check_application, name)
