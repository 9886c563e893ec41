"""An exception in the body of a branch or a loop leaves the program as it was."""

import pickle

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.support.programs import assert_close

X = np.array([1, -2, 0, 4], "f")


def raise_value_error(x):
    raise ValueError("raised by the body")


def raise_keyboard_interrupt(x):
    raise KeyboardInterrupt


def add_mismatched_types(x):
    return [x + x.astype("int32")]


def return_two_values(x):
    return [x, x]


def define_names_and_raise(x):
    """Adds to each of the program's lists and tables."""
    p = x.program
    p.output("y", p.constant(X))
    ops.reduce_sum(x, kiln.dims_of(p.input("axis", "int64", [1])))
    x + p.input("z", "float32", ["m"]) * p.parameter("w", np.float32(7))
    kiln.masked_select(x, x > 0)
    raise ValueError("raised by the body")


FAILURES = {
    raise_value_error: ValueError,
    raise_keyboard_interrupt: KeyboardInterrupt,
    add_mismatched_types: kiln.KilnError,
    return_two_values: kiln.KilnError,
    define_names_and_raise: ValueError,
}


def create_program():
    p = kiln.Program()
    p.input("flag", "bool", [])
    return p, p.input("x", "float32", ["n"])


def build_then_branch(x, body):
    return kiln.cond(x.program.inputs["flag"], lambda: body(x), lambda: [x])


def build_else_branch(x, body):
    return kiln.cond(x.program.inputs["flag"], lambda: [-x], lambda: body(x))


def build_loop(x, body):
    return kiln.while_loop(lambda x, *_: x[0] < 5, body, [x], [[0]])


def build_nested(x, body):
    return build_loop(x, lambda x: build_else_branch(x, lambda x: build_loop(x, body)))


@pytest.mark.parametrize("body", FAILURES)
@pytest.mark.parametrize("build", [build_then_branch, build_else_branch, build_loop, build_nested])
def test_a_failed_construct_is_rolled_back(build, body, tmp_path):
    p, x = create_program()
    listing = str(p)
    with pytest.raises(FAILURES[body]):
        build(x, body)
    assert str(p) == listing

    (y,) = build_loop(x, lambda x: [x * p.parameter("w", np.float32(2))])
    p.output("y", kiln.masked_select(y, p.input("z", "float32", ["n"]) > 0))
    p.save(tmp_path / "saved.json")
    executable = p.compile()
    copies = [kiln.load(tmp_path / "saved.json").compile(), pickle.loads(pickle.dumps(executable))]
    for each in (executable, *copies):
        assert_close(each(True, X, X), 8 * X[X > 0])


def test_a_body_can_handle_the_failure_of_a_nested_construct():
    def body(x):
        doubled = x * 2
        with pytest.raises(kiln.KilnError, match="cast"):
            build_nested(doubled, add_mismatched_types)
        return [doubled]

    p, x = create_program()
    p.output("y", build_loop(x, body)[0])
    assert_close(p.compile()(True, X), 8 * X)


@pytest.mark.parametrize("use", [ops.relu, lambda x: x.size + 1], ids=["value", "size"])
def test_values_and_sizes_of_a_failed_body_are_rejected(use):
    created = []

    def body(x):
        x.size = x.shape[0]
        created.append(x)
        raise ValueError

    x = kiln.Program().input("x", "float32", ["n"])
    with pytest.raises(ValueError):
        build_loop(x, body)
    build_loop(x, lambda x: [x * 2])
    with pytest.raises(kiln.KilnError, match="of this program"):
        use(created[0])


def test_an_earlier_error_is_not_cleared():
    x = kiln.Program().input("x", "bool", [])
    for action in (lambda: x + x, lambda: kiln.cond(x, list, list), x.program.compile):
        with pytest.raises(kiln.KilnError, match="bool"):
            action()
