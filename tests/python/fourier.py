"""Fourier transforms, against NumPy's in f64."""

import numpy as np
import pytest

import kiln
from kiln import ops

LENGTHS = [
    *range(1, 35),
    97,
    121,
    262,
    400,
    509,
    521,
    1024,
    1143,
    1915,
    2048,
    2050,
    4099,
    16129,
    65536,
]
"""Every radix, and short and long cores with and without Bluestein's algorithm."""


def compile_transforms(dtype, length, threads=0):
    p = kiln.Program()
    x, z = p.input("x", dtype, ["rows", length]), p.input("z", dtype, ["rows", length, 2])
    size = x.shape[1]
    results = ops.fft(z), ops.fft(z, True), ops.rfft(x), ops.irfft(z[:, : size // 2 + 1], size)
    for index, result in enumerate(results):
        p.output(f"y{index}", result)
    return p.compile(threads=threads)


def create_signals(dtype, row_count, length):
    values = np.random.default_rng(length).standard_normal((row_count, length, 3)).astype(dtype)
    return values[..., 0], values[..., 1:]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_transforms_of_dynamic_length_match_numpy(dtype):
    executable = compile_transforms(dtype, "length")
    for length in LENGTHS:
        x, z = create_signals(dtype, 11 if length < 4000 else 2, length)
        real, joined = x.astype(float), z.astype(float) @ [1, 1j]
        expected = [np.fft.fft(joined), np.fft.ifft(joined), np.fft.rfft(real)]
        expected = [np.stack([y.real, y.imag], -1) for y in expected]
        expected.append(np.fft.irfft(joined, length))
        for actual, y in zip(executable(x, z), expected, strict=True):
            assert (actual.dtype, actual.shape) == (dtype, y.shape)
            assert np.abs(actual - y).max() <= 10 * np.finfo(dtype).eps * np.abs(y).max(), length


@pytest.mark.parametrize("length", [400, 509, 4099])
def test_a_row_is_independent_of_other_rows_threads_and_a_static_length(length):
    x, z = create_signals("float32", 203, length)
    alone = compile_transforms("float32", "length", threads=1)(x[-1:], z[-1:])
    x[::2][:-1] = z[::2][:-1] = np.nan
    together = compile_transforms("float32", length, threads=3)(x, z)
    for actual, expected in zip(together, alone, strict=True):
        np.testing.assert_array_equal(actual[-1:], expected)
        assert np.isfinite(actual[1::2]).all()


@pytest.mark.parametrize(
    ("build", "shape", "message"),
    [
        (ops.fft, [4, 3], "must have size 2"),
        (ops.fft, [2], "x has rank 1"),
        (ops.rfft, [], "x has rank 0"),
        (lambda x: ops.irfft(x, 2**41), ["bins", 2], r"at most 2\^40"),
        (lambda x: ops.irfft(x, 8), [4, 2], r"length / 2 \+ 1 bins"),
    ],
)
def test_invalid_transforms(build, shape, message):
    with pytest.raises(kiln.KilnError, match=message):
        build(kiln.Program().input("x", "float32", shape))
