"""Every op of the op table with each axis empty, against NumPy."""

import json
import re
import warnings

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.ops.empty_cases import CASES
from tests.ops.reference.cases import NUMPY_TYPES
from tests.support.programs import BUILD, assert_close, get_command_output

SIZES = {"a": 2, "b": 3, "c": 5, "d": 4, "e": 3, "f": 2}

for_each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def parse_operands(case):
    """Gives each operand's NumPy type and its axes, which are letters or fixed sizes."""
    for operand in case.operands.split():
        axes, _, dtype = operand.partition(":")
        yield NUMPY_TYPES[dtype or "f32"], [int(axis) if axis.isdigit() else axis for axis in axes]


def list_axes(case):
    """In order of appearance, with which dynamic and data-dependent sizes give the same kernels."""
    all_axes = (axis for _, axes in parse_operands(case) for axis in axes)
    return list(dict.fromkeys(axis for axis in all_axes if axis in SIZES))


def get_sizes(empty_axis):
    return {axis: 0 if axis == empty_axis else size for axis, size in SIZES.items()}


def create_arrays(case, empty_axis):
    random, sizes, arrays = np.random.default_rng(0), get_sizes(empty_axis), []
    for dtype, axes in parse_operands(case):
        low, high = {np.int64: (-1, 1), np.int32: (0, 4), np.bool_: (0, 2)}.get(dtype, (1, 9))
        values = random.integers(low, high, [sizes.get(axis, axis) for axis in axes])
        arrays.append(np.asarray(values / 8 if dtype == np.float32 else values, dtype))
    return arrays


def as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def add_outputs(p, case, operands):
    for i, result in enumerate(as_list(case.build(*operands))):
        p.output(f"y{i}", result)
    return p


def build_static(case, arrays, constant_from):
    """The operands from index `constant_from` on are constants."""
    p = kiln.Program()
    operands = [p.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(arrays[:constant_from])]
    return add_outputs(p, case, operands + [p.constant(x) for x in arrays[constant_from:]])


def check_run(case, empty_axis, run):
    """Compares `run(arrays)` with NumPy's results, or with the case's error."""
    arrays = create_arrays(case, empty_axis)
    if empty_axis in case.errors:
        with pytest.raises(kiln.KilnError, match=case.errors[empty_axis]):
            run(arrays)
        return
    with warnings.catch_warnings(action="ignore"):  # Such as that about the mean of no elements.
        expected = as_list(case.reference(*arrays))
    for actual_result, expected_result in zip(as_list(run(arrays)), expected, strict=True):
        assert_close(actual_result, np.asarray(expected_result))


def check_dynamic_runs(case, p, get_inputs):
    """Empties each axis in an executable's first run, and then between two non-empty runs."""
    for axis in list_axes(case):
        executable = p.compile()
        for empty in axis, None, axis, None:
            check_run(case, empty, lambda x, run=executable, e=empty: run(*get_inputs(x, e)))


@for_each_case
def test_static_empty_axis(case):
    for axis in list_axes(case):
        for count in len(case.operands.split()), 0:
            check_run(case, axis, lambda x, n=count: build_static(case, x, n).compile()(*x[:n]))


@for_each_case
def test_dynamic_empty_axis(case):
    p = kiln.Program()
    operands = [p.input(f"x{i}", *each) for i, each in enumerate(parse_operands(case))]
    check_dynamic_runs(case, add_outputs(p, case, operands), lambda arrays, _: arrays)


@for_each_case
def test_axis_emptied_by_data(case):
    """Each size is the length of a masked_select, to which flat inputs are reshaped."""
    p, sizes, operands = kiln.Program(), {}, []
    for axis in list_axes(case):
        mask = p.input(axis, bool, [8])
        sizes[axis] = kiln.masked_select(mask, mask).shape[0]
    for i, (dtype, axes) in enumerate(parse_operands(case)):
        flat = p.input(f"x{i}", dtype, [f"length{i}"])
        operands.append(ops.reshape(flat, [sizes.get(axis, axis) for axis in axes]))

    def get_inputs(arrays, empty_axis):
        masks = [np.arange(8) < get_sizes(empty_axis)[axis] for axis in sizes]
        return masks + [x.ravel() for x in arrays]

    check_dynamic_runs(case, add_outputs(p, case, operands), get_inputs)


def test_every_op_has_a_case():
    programs = [build_static(case, create_arrays(case, None), 9) for case in CASES]
    covered = set(re.findall(r"(\w+)\(", "".join(map(str, programs))))
    table = json.loads(get_command_output(BUILD / "kiln-op-tables"))["ops"]
    assert {op["name"] for op in table} - covered == set()
