"""A published Piper voice, against ONNX Runtime."""

import json

import numpy as np
import onnxruntime

from bench import compute_relative_error, fetch_published_file
from tests.conformance.applications import TOLERANCES, VOICE
from tests.conformance.command import TARGETS, run_each_size, run_model

SENTENCES = (
    "jˈɛs.",  # noqa: RUF001
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",  # noqa: RUF001
)
"""As eSpeak's phonemes."""


def encode_sentence(phonemes, scales):
    """`scales` are those of the audio's noise, the durations and the durations' noise."""
    configuration = fetch_published_file(VOICE[0], f"{VOICE[1]}.json").read_text()
    ids_by_phoneme = json.loads(configuration)["phoneme_id_map"]
    ids = [ids_by_phoneme[phoneme][0] for phoneme in "_".join(f"^{phonemes}$")]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.float32(scales),
    }


def check_voice_without_noise():
    """The model amplifies rounding: one ULP in each weight moves its audio by up to 3e-4."""
    path, errors = fetch_published_file(*VOICE), []
    input_sets = [encode_sentence(phonemes, [0, 1, 0]) for phonemes in SENTENCES]
    session = onnxruntime.InferenceSession(path)
    for outputs, inputs in zip(
        run_each_size(path, input_sets, TARGETS[0]), input_sets, strict=True
    ):
        errors.append(compute_relative_error(outputs[0], session.run(None, inputs)[0]))
    assert np.max(errors) <= TOLERANCES["audio"], errors
    return f"error {max(errors):.1e}"


def check_voice_with_noise():
    """Two runs differ, and have about the duration and the amplitude of ONNX Runtime's."""
    path, inputs = fetch_published_file(*VOICE), encode_sentence(SENTENCES[1], [0.667, 1, 0.333])
    first, second = (run_model(path, inputs)[0][0] for _ in range(2))
    assert not np.array_equal(first, second)
    expected = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    ratios = first.size / expected.size, first.std() / expected.std()
    assert all(2 / 3 < ratio < 3 / 2 for ratio in ratios), ratios
    return "{:.2f} times the duration, {:.2f} times the amplitude".format(*ratios)


def list_checks():
    yield "Piper's voice without noise", check_voice_without_noise
    yield "Piper's voice with noise", check_voice_with_noise
