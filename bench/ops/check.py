"""Checks a case's output before it is timed."""

from contextlib import suppress
from functools import partial

import numpy as np

from bench import Array
from bench.ops.case import Case
from bench.ops.families import RANDOM_TYPES
from bench.worker import Runnable


def load_reference(case: Case) -> Runnable:
    """Computes the result with PyTorch in f64, or with XLA if PyTorch rejects the type."""
    from bench.ops import backend_jax, backend_torch

    with suppress(RuntimeError):
        return Runnable(partial(np.asarray, backend_torch.compute_expected(case)))
    return backend_jax.load(case, 1)


DISCONTINUOUS_OPS = {"primitive_floor_divide", "primitive_floor_mod", "resize", "quantize"}
"""Rounding may move up to 0.1% of their elements across a discontinuity."""
TOLERANCES = {"float16": 2e-3, "bfloat16": 1e-2, "float32": 1e-3, "float64": 1e-6}
"""Relative to the largest expected magnitude."""
OP_TOLERANCES = {"quantized_matmul": 2e-2}
"""Replace TOLERANCES for an op that may round its operand to 8 bits."""


def have_same_distribution(a: Array, b: Array) -> bool:
    """The Kolmogorov-Smirnov test, at a significance level below 1e-6."""
    a, b = (np.sort(x.astype(np.float64), None) for x in (a, b))
    distance = np.abs(np.searchsorted(a, b, "right") - np.searchsorted(b, b, "right")).max()
    return bool(distance <= 4 * np.sqrt(a.size) + a.size / 500)  # f16 has few distinct values.


def is_output_correct(case: Case, output: Array, expected: Array) -> bool:
    if output.shape != expected.shape:
        return False
    if case.instructions[0].op in RANDOM_TYPES:
        return have_same_distribution(output, expected)
    if output.dtype.name not in TOLERANCES and case.instructions[0].op not in DISCONTINUOUS_OPS:
        return bool(np.array_equal(output, expected))
    a, b = output.astype(np.float64), expected.astype(np.float64)
    tolerance = OP_TOLERANCES.get(case.instructions[0].op, TOLERANCES.get(output.dtype.name, 0))
    tolerance *= np.abs(b[np.isfinite(b)]).max(initial=0)
    mismatch_count = np.count_nonzero(~((a == b) | (np.abs(a - b) <= tolerance)))
    return bool(mismatch_count <= (case.instructions[0].op in DISCONTINUOUS_OPS) * a.size / 1000)
