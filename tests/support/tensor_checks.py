"""Checks of tensors whose memory can be reallocated, for PyTorch's and for those of dlpack.py.

Each takes `create`, which copies a NumPy array into a new tensor.
"""

import numpy as np

import kiln
from tests.support.programs import assert_close, assert_raises
from tests.support.signals import HUGE_ITERATION_COUNT, compile_counter, handle_alarms

X = np.arange(1, 9, dtype="f")


def compile_adder():
    p = kiln.Program()
    p.output("y", p.input("x", "float32", ["n"]) + 0.5)
    return p.compile()


def read_tensor(tensor):
    return np.from_dlpack(tensor).copy()


def check_a_run_rebinds_reallocated_tensors(create):
    moves = [
        lambda t: t.share_memory_(),
        lambda t: setattr(t, "data", create(X)),
        lambda t: t.set_(create(X)),
        lambda t: (t.resize_(1 << 20), t.resize_(8)),
        lambda t: t.untyped_storage().resize_(1 << 20),
    ]
    context = kiln.Context(compile_adder())
    for move in moves:
        x, y = create(X), create(X)
        context.bind(x, out=y)
        for factor, moved in enumerate([x, y], 2):
            context.run()
            move(moved)
            x.copy_(create(factor * X))
            assert context.run() is y
            assert_close(read_tensor(y), factor * X + 0.5)


def check_a_run_rebinds_a_resized_tensor(create):
    x, context = create(X), kiln.Context(compile_adder())
    context.bind(x)
    first = context.run()
    x.share_memory_()
    assert context.run() is first
    x.resize_(3)
    assert_close(context.run(), X[:3] + 0.5)

    y = create(X[:3])
    context.bind(x, out=y)
    y.resize_(2)
    assert_raises(ValueError, r"output 'y' needs .* float32\[3\]", context.run)
    y.resize_(3)
    assert_close(read_tensor(context.run()), X[:3] + 0.5)


def check_a_truncated_storage_is_rejected(create):
    executable = compile_adder()
    as_input, as_output = kiln.Context(executable), kiln.Context(executable)
    for byte_count in (0, 4):
        tensor = create(X)
        as_input.bind(tensor)
        as_output.bind(X, out=tensor)
        tensor.untyped_storage().resize_(byte_count)
        message = "freed memory|no memory"
        for context in (as_input, as_output):
            assert_raises(ValueError, message, context.run)
            assert_raises(ValueError, message, context.prepare)
        assert_raises(ValueError, message, executable, tensor)
        assert_raises(ValueError, message, executable, X, out=tensor)
        assert_raises(ValueError, message, kiln.Program().constant, tensor)


def check_reallocation_during_a_run_raises(create):
    executable, x = compile_counter(), create(X)
    with handle_alarms(x.share_memory_, interval=0.1):
        assert_raises(RuntimeError, "reallocated", executable, x, HUGE_ITERATION_COUNT)


def check_a_negated_view(negated, expected):
    """`negated` has its negative bit set, and the values `expected`."""
    executable = compile_adder()
    assert_close(executable(negated), expected + 0.5)
    assert_raises(ValueError, "negative bit", kiln.Context(executable).bind, negated)
    assert_raises(ValueError, "negative bit", executable, expected, out=negated)

    p = kiln.Program()
    p.output("y", p.constant(negated) + p.parameter("w", 0 * expected))
    executable = p.compile()
    executable.set_parameter("w", negated)
    assert_close(executable(), 2 * expected)


CHECKS = [
    check_a_run_rebinds_reallocated_tensors,
    check_a_run_rebinds_a_resized_tensor,
    check_a_truncated_storage_is_rejected,
    check_reallocation_during_a_run_raises,
]
