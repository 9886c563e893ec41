"""Code shared by all formats' cases. A case is one small model, with many ops as its outputs."""

import inspect
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.conformance.command import TOLERANCE, run_model


@dataclass(frozen=True)
class Input:
    """Declares a model input. A negative size is dynamic in the dynamic export."""

    sizes: tuple[int, ...]
    dtype: str
    sample: Callable

    def make_value(self, random):
        return np.asarray(self.sample(random, tuple(map(abs, self.sizes))), self.dtype)

    def get_declared_shape(self, dynamic):
        return [None if dynamic and size < 0 else abs(size) for size in self.sizes]


def normal_input(*sizes, dtype="float32"):
    return Input(sizes, dtype, lambda random, shape: random.standard_normal(shape))


def uniform_input(*sizes, low, high):
    return Input(sizes, "float32", lambda random, shape: random.uniform(low, high, shape))


def integer_input(*sizes, low=0, high, dtype="int64"):
    return Input(sizes, dtype, lambda random, shape: random.integers(low, high, shape))


def literal_input(values, dtype="int64", dynamic=False):
    sizes = tuple(-size if dynamic else size for size in np.shape(values))
    return Input(sizes, dtype, lambda _random, _shape: values)


def record_labels(results, labels):
    """Yields `results`, and stores in `labels` the generator's line number for each index."""
    for index, result in enumerate(results):
        line = f", line {results.gi_frame.f_lineno}" if inspect.isgenerator(results) else ""
        labels[index] = f"output {index}{line}"
        yield result


def compute_error(actual, expected):
    """Returns the maximum error relative to the largest finite expected magnitude.

    Returns infinity if the types, the shapes or any values other than finite floats differ.
    """
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf
    is_finite_float = np.isfinite(expected) & np.isfinite(actual) & (expected.dtype.kind == "f")
    if not np.array_equal(actual[~is_finite_float], expected[~is_finite_float], equal_nan=True):
        return np.inf
    actual, expected = (
        actual[is_finite_float].astype(float),
        expected[is_finite_float].astype(float),
    )
    return np.abs(actual - expected).max(initial=0) / np.abs(expected).max(initial=1e-30)


def check_case(case):
    """`case.export` saves the model, and returns its inputs by name and its labelled outputs."""
    errors, failures = [], []
    for dynamic in (False, True):
        with tempfile.TemporaryDirectory() as directory:
            inputs, outputs = case.export(directory, dynamic)
            results, _ = run_model(directory, inputs)
        for actual, (label, expected) in zip(results, outputs, strict=True):
            errors.append(compute_error(actual, expected))
            if errors[-1] > TOLERANCE:
                failures.append(
                    f"{'dynamic' if dynamic else 'static'} {label}: error {errors[-1]:.1e}; "
                    f"got {actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
                )
    assert not failures, "\n".join(failures)
    return f"{len(outputs)} outputs, error {max(errors):.1e}"


def save_fixture(case, directory):
    """Saves the dynamic export for ./dev test, with its inputs and outputs in one .npy file."""
    directory.mkdir(parents=True)
    inputs, outputs = case.export(directory, dynamic=True)
    with (directory / "tensors.npy").open("wb") as file:
        for tensor in (*inputs.values(), *(value for _, value in outputs)):
            np.save(file, tensor)
