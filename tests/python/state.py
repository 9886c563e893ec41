"""Updating state in place, and caches that grow in slices of one array."""

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.support.dlpack import Producer


def compile_append(axis, rank):
    p = kiln.Program()
    shape = [f"size{i}" for i in range(rank)]
    past = p.input("past", "int32", shape)
    new = p.input("new", "int32", [*shape[:axis], 1, *shape[axis + 1 :]])
    present = ops.concat([past, new], axis)
    p.output("present", present)
    p.output("total", ops.reduce_sum(present, [axis]))
    return p.compile()


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 2), 0), ((3, 5), 1), ((2, 1, 5, 3), 2), ((2, 5, 1, 1), 1), ((1, 5, 2), 1)],
)
def test_a_cache_grows_in_slices_of_one_array(shape, axis):
    append = compile_append(axis, len(shape))
    expected = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    cache = np.full(shape, -1, np.int32)
    outer = (slice(None),) * axis
    for length in range(shape[axis]):
        past, present = cache[*outer, :length], cache[*outer, : length + 1]
        new = expected[*outer, length : length + 1].copy()
        result, total = append(past, new, out=(present, None))
        assert result is present
        np.testing.assert_array_equal(present, expected[*outer, : length + 1])
        np.testing.assert_array_equal(total, present.sum(axis))
        assert (cache[*outer, length + 1 :] == -1).all()


@pytest.mark.parametrize("wrap", [np.asarray, Producer])
def test_a_bound_cache_is_not_copied(wrap):
    context = kiln.Context(compile_append(1, 3))
    cache = np.zeros((2, 1000, 8), np.int32)
    for length in (1, 900):
        new = np.full((2, 1, 8), length, np.int32)
        context.bind(wrap(cache[:, :length]), new, out=(wrap(cache[:, : length + 1]), None))
        context.run()
        assert (cache[:, length] == length).all()
        assert context.bytes_needed() < 1000


def test_an_output_with_other_strides_is_rejected():
    append = compile_append(1, 3)
    past, new = np.zeros((2, 2, 4), np.int32), np.zeros((2, 1, 4), np.int32)
    array = np.zeros((2, 6, 8), np.int32)
    read_only = np.zeros((2, 6, 4), np.int32)[:, :3]
    read_only.flags.writeable = False
    for out in (
        array[:, :3, :4],
        array[:, :3, ::2],
        np.zeros((2, 6, 4), np.int32)[::-1, :3],
        read_only,
    ):
        with pytest.raises(ValueError, match="dense, writable"):
            append(past, new, out=(out, None))


def test_a_gradient_step_needs_no_working_memory():
    p = kiln.Program()
    weights = p.input("w", "float32", ["size"])
    p.output("w", weights - 0.5 * p.input("g", "float32", ["size"]))
    w, g = np.arange(1000, dtype=np.float32), np.full(1000, 2, np.float32)
    context = kiln.Context(p.compile())
    context.bind(w, g, out=w)
    context.run()
    np.testing.assert_array_equal(w, np.arange(1000) - 1)
    assert context.bytes_needed() == 0
