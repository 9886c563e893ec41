"""Random ops: their values, their distributions, and the sequences that seeds select."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import kiln
from kiln import ops
from tests.ops.reference.philox import generate_words
from tests.support.programs import BUILD, get_command_output


def draw_bits(p, count=4, seed=-1):
    return ops.random_bits(ops.random_key(p, seed), np.int64, [count])


def build_sampler(seed=-1):
    p = kiln.Program()
    p.output("y", draw_bits(p, seed=seed))
    return p


def count_distinct(*arrays):
    return len(np.unique(np.concatenate([np.ravel(x) for x in arrays])))


def test_the_reference_gives_the_known_answers_of_philox():
    assert list(generate_words([0, 0, 0], 4)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert list(generate_words([-1] * 3, 4)) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


def test_bits_are_the_philox_stream_on_any_thread_count():
    p = kiln.Program()
    shape = p.input("x", bool, ["n"]).shape
    p.output("y", ops.random_bits(p.input("key", np.int64, [3]), np.int32, shape))
    key = [-(2**60) + 12345, -9, 7]  # The counter's low half overflows.
    for threads in 1, 3:
        executable = p.compile(threads=threads)
        for count in 1, 47, 48, 49, 1_000_003:
            words = executable(np.empty(count, bool), key).view(np.uint32)
            np.testing.assert_array_equal(words, generate_words(key, count))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16])
def test_distributions(dtype):
    p, shape = kiln.Program(), [301, 333]
    p.output("uniform", ops.random_uniform(ops.random_key(p, 1), dtype, shape, -1, 1))
    p.output("normal", ops.random_normal(ops.random_key(p, 1), dtype, shape, 1, 2))
    uniform, normal = p.compile()()
    assert uniform.dtype == normal.dtype == dtype
    uniform, normal = uniform.astype(float).ravel(), normal.astype(float).ravel()
    assert uniform.min() >= -1 and uniform.max() < 1
    for x in np.linspace(-0.75, 0.75, 7):
        assert abs((uniform < x).mean() - (x + 1) / 2) < 0.007
        assert abs((normal < 1 + 8 * x).mean() - math.erfc(-4 * x / math.sqrt(2)) / 2) < 0.007
    correlations = np.corrcoef([normal[1:], normal[:-1], uniform[1:], uniform[:-1]])
    assert np.abs(correlations - np.eye(4)).max() < 0.015


@pytest.mark.parametrize("disable", [None, ["fold", "fusion"]])
def test_instructions_iterations_and_runs_draw_distinct_values(disable):
    p = kiln.Program()

    def append_draws(index, values):
        [in_branch] = kiln.cond(index >= 0, lambda: [draw_bits(p, seed=5)], lambda: [values[:4]])
        return index + 1, ops.concat([values, draw_bits(p, seed=5), in_branch], 0)

    initial = p.constant(np.int64(0)), ops.concat([draw_bits(p, seed=5), draw_bits(p, seed=5)], 0)
    _, values = kiln.while_loop(lambda i, _: i < 3, append_draws, initial, varying=[[], [0]])
    p.output("y", values)
    executable = p.compile(disable=disable)
    assert count_distinct(executable(), executable()) == 2 * 32


def test_a_seed_restarts_one_sequence_everywhere(tmp_path):
    p = build_sampler(seed=3)
    executable = p.compile()
    executable.set_seed(2**64 - 1)
    expected = [executable(), executable()]
    np.testing.assert_array_equal(expected[1].view(np.uint32), generate_words([-1, 0, 1], 8))
    executable.set_seed(2**64 - 1)
    context = kiln.Context(executable)
    context.bind()
    for _ in range(2):
        context.set_seed(2**64 - 1)
        np.testing.assert_array_equal([context.run().copy() for _ in expected], expected)
    np.testing.assert_array_equal([executable() for _ in expected], expected)

    p.save(tmp_path / "model.json")
    options = "--output-dir", tmp_path, "--seed", 2**64 - 1
    get_command_output(BUILD / "kiln", "run", tmp_path / "model.json", *options)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected[0])


def test_only_an_instruction_with_a_seed_repeats_by_default():
    assert count_distinct(*(build_sampler().compile()() for _ in range(2))) == 8
    assert count_distinct(*(build_sampler(seed=0).compile()() for _ in range(2))) == 4


def test_concurrent_calls_share_the_sequence():
    executable = build_sampler().compile()
    executable.set_seed(1)
    expected = np.sort([executable() for _ in range(200)], None)
    executable.set_seed(1)
    with ThreadPoolExecutor(4) as pool:
        actual = np.sort(list(pool.map(lambda _: executable(), range(200))), None)
    np.testing.assert_array_equal(actual, expected)


def test_a_forked_child_does_not_repeat_its_parent():
    executable, (read_end, write_end) = build_sampler().compile(), os.pipe()
    executable()
    if (child := os.fork()) == 0:
        os._exit(os.write(write_end, executable()) != 32)
    assert os.waitpid(child, 0)[1] == 0
    assert count_distinct(executable(), np.frombuffer(os.read(read_end, 32), np.int64)) == 8


def test_invalid_arguments():
    for key_length, dtype, message in (
        (2, "f", "key must have 3 elements"),
        (3, "i", "dtype is i32"),
    ):
        key = kiln.Program().input("key", np.int64, [key_length])
        with pytest.raises(kiln.KilnError, match=message):
            ops.random_normal(key, dtype, [2])
