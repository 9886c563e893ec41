"""Programs built with Python's operators, against the same expressions in NumPy."""

import inspect

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.support.programs import MODEL, X, Y, assert_close

random = np.random.default_rng(0)
A, B = random.uniform(0.5, 2, (2, 3, 4)).astype("f"), random.uniform(-2, -0.5, 4).astype("f")
I, J = random.integers(-9, 9, (3, 4), "i"), random.integers(1, 5, 4, "i")  # noqa: E741
W = random.standard_normal((4, 5), "f")


def build_and_run(function, *arrays):
    """Builds the function, with each first axis dynamic, and runs it."""
    p = kiln.Program()
    shapes = [[f"n{i}", *x.shape[1:]] if x.ndim > 1 else x.shape for i, x in enumerate(arrays)]
    inputs = [p.input(f"x{i}", x.dtype, shapes[i]) for i, x in enumerate(arrays)]
    for i, result in enumerate(function(*inputs)):
        p.output(f"y{i}", result)
    return list(p.compile().run(dict(zip(p.inputs, arrays, strict=True))).values())


def assert_matches_numpy(function, *arrays):
    for actual, expected in zip(build_and_run(function, *arrays), function(*arrays), strict=True):
        assert_close(actual, np.asarray(expected))


def test_arithmetic():
    assert_matches_numpy(
        lambda a, b: [a + b, a - b, a * b, a / b, a // b, a % b, a**b, -a, abs(b)], A, B
    )


def test_numbers_and_arrays_on_either_side():
    assert_matches_numpy(lambda a: [a - 2, 2 - a, 1.5 / a, 2**a, 3 // a, B - a, a / B, B[0] * a], A)


def test_floating_floor_division_agrees_with_the_remainder():
    x = np.array([1, 0.5, -2, 25165826], "f")
    assert_matches_numpy(lambda x: [x // 0.1, x % 0.1, x // 3, x // -np.inf], x)


def test_literals_and_sizes_take_the_required_operand_type():
    def build_outputs(a):
        yield from (a / np.sqrt(2), a * [1, 2, 3, 4], a / a.shape[0], a.shape[0] * a)
        yield from (ops.gather(a, [1, 0]), ops.select(True, a, 0), ops.select(a > 1, 1, 0.5))

    expected = [A / np.sqrt(2), A * [1, 2, 3, 4], A / 2, 2 * A, A[::-1], A, np.where(A > 1, 1, 0.5)]
    for actual, reference in zip(build_and_run(build_outputs, A), expected, strict=True):
        assert_close(actual, reference.astype("f"))


def test_integers():
    assert_matches_numpy(
        lambda i, j: [i // j, i % j, i & j, i | 5, 5 ^ i, ~i, i << j, i >> 1], I, J
    )


def test_comparisons():
    assert_matches_numpy(lambda i, j: [i < j, i <= j, i > j, i >= j, i == j, i != j, i > J], I, J)
    assert_matches_numpy(lambda i, j: [(i < j) & (i > 0), (i < j) | (i > 7), ~(i < j)], I, J)


def test_matmul():
    assert_matches_numpy(lambda a, b: [a @ W, a @ b, b @ W, b @ b, W.T @ b], A, B)


def test_indexing():
    def apply_indices(a):
        return [a[1], a[-1, 1:], a[..., ::-1], a[:, None, ::2], a[..., 3:0:-2], a[0, 0, 0], a[5:]]

    assert_matches_numpy(apply_indices, A)
    assert_matches_numpy(lambda a: [a[-(2**62) : 10**30], a[np.int64(1)], a[::-1]], A)
    assert_matches_numpy(
        lambda a: [a[a.shape[0] - 1], a[-a.shape[0] :], a[: 1 + a.shape[0] % 2]], A
    )


def test_methods():
    assert_matches_numpy(lambda a: [a.reshape(a.shape[0] * 3, -1), a.transpose(1, 0, 2)], A)
    assert_matches_numpy(lambda a: [a.transpose(), a.reshape((-1, 2)), a.astype("int16")], A)


def test_ops_with_several_operands_or_results():
    def build_outputs(a):
        concatenated = ops.concat([a, A], axis=1)
        return [
            concatenated,
            *ops.split(a, [1, 3], axis=2),
            *ops.topk(a, 2),
            ops.select(a > 1, 0, a),
        ]

    order = np.argsort(-A)[..., :2]
    expected = [np.concatenate([A, A], 1), A[..., :1], A[..., 1:]]
    expected += [np.take_along_axis(A, order, -1), order, np.where(A > 1, 0, A)]
    for actual, reference in zip(build_and_run(build_outputs, A), expected, strict=True):
        assert_close(actual, reference)


def test_sizes_that_depend_on_data():
    def build_outputs(i):
        return [kiln.masked_select(i, i > 0), ops.nonzero(i), *kiln.unique(i)]

    expected = [I[I > 0], np.argwhere(I), *np.unique(I.ravel(), True, True, True)]
    for actual, reference in zip(build_and_run(build_outputs, I), expected, strict=True):
        assert_close(actual, reference)


def test_a_shape_or_an_axis_from_an_input_may_change_between_calls():
    p = kiln.Program()
    x, n = p.input("x", "float32", A.shape), kiln.dims_of(p.input("n", "int64", [1]))[0]
    p.output("sliced", x[:, :n])
    p.output("summed", ops.reduce_sum(x, [n]))
    executable = p.compile()
    for n in (1, 2, 0):
        sliced, summed = executable(A, [n])
        assert_close(sliced, A[:, :n])
        assert_close(summed, A.sum(n))


def test_branches_and_loops():
    p = kiln.Program()
    n = p.input("n", "int64", [])

    def collatz(n, seen):
        (next_value,) = kiln.cond(n % 2 == 0, lambda: [n // 2], lambda: [3 * n + 1])
        return next_value, ops.concat([seen, n[None]])

    values = [n, p.constant(np.zeros(0, "int64"))]
    p.output("seen", kiln.while_loop(lambda n, _: n > 1, collatz, values, [[], [0]])[1])
    executable = p.compile()
    assert executable(6).tolist() == [6, 3, 10, 5, 16, 8, 4, 2]
    assert executable(1).tolist() == []


def test_an_assertion_fails_only_the_runs_that_violate_it():
    p = kiln.Program()
    n = p.input("n", "int64", [])
    kiln.assert_all(n > 0, "n must be positive")
    p.output("y", n + 1)
    executable = p.compile()
    with pytest.raises(kiln.KilnError, match="n must be positive"):
        executable(0)
    assert executable(1) == 2


def test_a_loaded_model_can_be_extended():
    p = kiln.Program()
    (scores,) = p.include(kiln.load(MODEL), p.input("x", "float32", X.shape))
    p.output("best", ops.argmax(scores))
    assert_close(p.compile()(X), Y.argmax(-1))


def test_a_saved_program_loads(tmp_path):
    kiln.load(MODEL).save(tmp_path / "saved.json")
    assert_close(kiln.load(tmp_path / "saved.json").compile()(X), Y)


def test_types_and_shapes_can_be_read_while_building():
    p = kiln.Program()
    y = ops.concat([p.input("x", "int16", ["n", 3])] * 2)
    assert (y.dtype, y.shape) == (np.int16, (2 * p.symbol("n"), 3))


def test_a_size_of_another_program_is_rejected():
    p, other = kiln.Program(), kiln.Program()
    x = p.input("x", "float32", ["a", "b"])
    assert other.symbol("c") not in x.shape
    with pytest.raises(kiln.KilnError, match="of this program"):
        x.reshape(other.symbol("c"), -1)


def test_every_op_has_a_docstring():
    functions = [f for f in vars(ops).values() if inspect.getmodule(f) is ops]
    assert len(functions) > 100
    assert all(function.__doc__ for function in functions)


@pytest.mark.parametrize(
    ("invalid_call", "error", "message"),
    [
        (lambda x: x + np.ones(4, "int32"), kiln.KilnError, "cast"),
        (lambda x: x + np.ones(5, "float32"), kiln.KilnError, r"f32\[4\], f32\[5\]"),
        (lambda x: x.astype("int32") * 0.5, ValueError, "int32 cannot hold 0.5"),
        (lambda x: x.astype("int32") / 2, TypeError, "truncate"),
        (lambda x: x.astype("uint8") + 256, ValueError, "uint8 cannot hold 256"),
        (lambda x: x.astype("complex64"), TypeError, "no type complex64"),
        (lambda x: x + kiln.Program().constant(B), kiln.KilnError, "of this program"),
        (lambda x: ops.pad(x, [1], [1], "mirror"), kiln.KilnError, "reflect"),
        (lambda x: x[0, 0], IndexError, "too many"),
        (lambda x: x[4], kiln.KilnError, "out of range"),
        (lambda x: x[True], TypeError, "bool"),
        (lambda x: 1 if x > 0 else 2, TypeError, "no value"),
        (lambda x: x.reshape(*[1] * 30, 4), kiln.KilnError, "8"),
        (lambda x: ops.layer_norm(x, bias=B), TypeError, "last operands"),
        (lambda x: x.program.input("y", "float32", "batch"), TypeError, "list of sizes"),
        (lambda x: x.program.output("y", B), TypeError, "not ndarray"),
        (lambda x: kiln.cond(x[0] > 0, lambda: x, lambda: x), TypeError, "even for one"),
        (lambda x: ops.fill_constant(x.program, "int64", [], 2**53 + 1), ValueError, "cannot hold"),
        (lambda x: 1 if x.program.symbol("n") else 2, TypeError, "no value"),
        (lambda x: ops.relu(B), TypeError, "a Var"),
    ],
)
def test_an_invalid_call_raises_immediately(invalid_call, error, message):
    with pytest.raises(error, match=message):
        invalid_call(kiln.Program().input("x", "float32", [4]))
