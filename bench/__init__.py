"""Benchmarks against other engines, and the models that they share with the conformance tests."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.offline import DOWNLOAD_HINT, disable_network_requests

disable_network_requests()

BUILD_DIRECTORY = Path(__file__).resolve().parent.parent / "build"

Array = NDArray[np.number]
Inputs = tuple[Array, ...]


class ModelNotFoundError(Exception):
    """A published model is not in the --models directory or in the Hugging Face cache."""


def fetch_published_file(repository: str, name: str) -> Path:
    """Returns the path of the file `name` of `repository` in the Hugging Face cache."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except OSError as error:
        raise ModelNotFoundError(f"{repository} {DOWNLOAD_HINT}") from error


def compute_relative_error(actual: Array, expected: Array) -> float:
    """Returns max|actual - expected| / max|expected|, or NaN if the shapes differ."""
    if actual.shape != expected.shape:
        return float("nan")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def compute_rms_error(actual: Array, expected: Array) -> float:
    """Returns rms(actual - expected) / rms(expected), or NaN if the shapes differ."""
    if actual.shape != expected.shape:
        return float("nan")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
