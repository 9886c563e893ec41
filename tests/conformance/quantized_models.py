"""Published ONNX models with dynamic quantisation, against ONNX Runtime.

A difference in the last bit of an activation can round it to the next integer, and later layers
amplify that. ONNX Runtime's own results for Whisper's encoder differ by 7% between its optimisation
levels. The limits here therefore detect wrong semantics, and the ops' cases check exactness.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view

from bench import ModelNotFoundError
from bench.exports import make_sentences
from bench.offline import DOWNLOAD_HINT
from tests.conformance.command import run_model

Array = npt.NDArray[Any]
Inputs = dict[str, Array]

WHISPER = "Xenova/whisper-tiny"


def fetch_model(repository: str, name: str) -> Path:
    try:
        return Path(hf_hub_download(repository, f"onnx/{name}_quantized.onnx"))
    except OSError as error:
        raise ModelNotFoundError(f"{repository} {DOWNLOAD_HINT}") from error


def run_onnx_runtime(model: Path | bytes, inputs: Inputs) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return list(onnxruntime.InferenceSession(model, options).run(None, inputs))


def check_distance(actual: Array, expected: Array, limit: float) -> str:
    """Asserts that the Euclidean distance is within `limit`, relative to the norm of `expected`."""
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    distance = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert distance <= limit, distance
    return f"distance {distance:.1e}"


def check_first_output(path: Path, inputs: Inputs, limit: float) -> str:
    return check_distance(run_model(path, inputs)[0][0], run_onnx_runtime(path, inputs)[0], limit)


def sample_normal(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def check_sentence_encoder() -> str:
    names = ("input_ids", "attention_mask", "token_type_ids")
    inputs = dict(zip(names, make_sentences(2, (17,)), strict=True))
    return check_first_output(fetch_model("Xenova/all-MiniLM-L6-v2", "model"), inputs, 0.05)


def check_whisper_encoder() -> str:
    inputs = {"input_features": sample_normal(1, 80, 3000) / 2}
    return check_first_output(fetch_model(WHISPER, "encoder_model"), inputs, 0.15)


def make_decoder_inputs(tokens: list[int], past_length: int) -> Inputs:
    encoder_length = 20
    inputs = {
        "input_ids": np.array([tokens]),
        "encoder_hidden_states": sample_normal(1, encoder_length, 384),
        "use_cache_branch": np.array([past_length > 0]),
    }
    lengths = {"decoder": past_length, "encoder": encoder_length if past_length else 0}
    for layer in range(4):
        for source, length in lengths.items():
            for part in ("key", "value"):
                inputs[f"past_key_values.{layer}.{source}.{part}"] = sample_normal(1, 6, length, 64)
    return inputs


def check_whisper_decoder() -> str:
    """Runs the branch for a prompt, and the one for a token with a cache."""
    path = fetch_model(WHISPER, "decoder_model_merged")
    input_sets = make_decoder_inputs([50258, 50259, 50359], 0), make_decoder_inputs([50363], 3)
    return ", ".join(check_first_output(path, inputs, 0.05) for inputs in input_sets)


def compute_spectrogram(waveform: Array) -> Array:
    frames = sliding_window_view(waveform[0], 1024)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(1024)))


def run_with_fixed_values(path: Path, inputs: Inputs, values: Inputs) -> Array:
    """Returns Kiln's first output, with the model's f32 tensors in `values` replaced by inputs."""
    model = onnx.load(path)
    for name, value in values.items():
        producer = next(node for node in model.graph.node if name in node.output)
        producer.output[0] = f"{name}_unused"
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value.shape)
        )
    with tempfile.TemporaryDirectory() as directory:
        onnx.save(model, Path(directory, "model.onnx"))
        return run_model(directory, inputs | values)[0][0]


def check_kokoro() -> str:
    """The waveform is discontinuous in two tensors: the phonemes' durations in whole frames, and
    the phases of an excitation signal, which are rounding errors where a frequency is absent. It is
    therefore compared with ONNX Runtime's values for both.
    """
    path = fetch_model("onnx-community/Kokoro-82M-v1.0-ONNX", "model")
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
        "style": sample_normal(1, 256) / 10,
        "speed": np.array([1.5], np.float32),
    }
    model = onnx.load(path)
    durations = next(node.output[0] for node in model.graph.node if node.op_type == "Round")
    names = [durations, "/decoder/decoder/generator/Concat_3_output_0"]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    expected, *values = run_onnx_runtime(model.SerializeToString(), inputs)

    waveform = run_model(path, inputs)[0][0]
    assert np.isfinite(waveform).all()
    assert abs(waveform.size / expected.size - 1) < 0.1, (waveform.shape, expected.shape)
    waveform = run_with_fixed_values(path, inputs, dict(zip(names, values, strict=True)))
    return check_distance(compute_spectrogram(waveform), compute_spectrogram(expected), 0.3)


def list_checks() -> Iterator[tuple[str, Callable[[], str]]]:
    yield "ONNX quantised MiniLM", check_sentence_encoder
    yield "ONNX quantised Whisper-tiny encoder", check_whisper_encoder
    yield "ONNX quantised Whisper-tiny decoder", check_whisper_decoder
    yield "ONNX quantised Kokoro", check_kokoro
