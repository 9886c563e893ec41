"""Calling executables: memory ownership, invalid arguments, and threads."""

import gc
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import kiln
from tests.support.dlpack import Producer
from tests.support.programs import MODEL, ROOT, X, Y, assert_close


def compile_doubler(dtype="float32"):
    p = kiln.Program()
    x = p.input("x", dtype, ["rows", "columns"])
    p.output("y", (x.astype("float32") * 2).astype(dtype))
    return p.compile()


def create_matrix(dtype="float32"):
    return np.arange(12).reshape(3, 4).astype(dtype)


def test_a_model_matches_its_framework_at_any_batch_size():
    executable = kiln.load(MODEL).compile()
    for batch in (len(X), 1, 0, len(X)):
        assert_close(executable(X[:batch]), Y[:batch])
    assert_close(executable.run({"x": X})["fetch_name_0"], Y)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "float16", ml_dtypes.bfloat16, ">f8"])
def test_types(dtype):
    y = compile_doubler(dtype)(create_matrix(dtype))
    assert y.dtype.name == np.dtype(dtype).name
    assert y.tolist() == (2 * create_matrix()).tolist()


def test_the_result_is_independent_of_the_input_layout():
    executable, x = compile_doubler(), create_matrix()
    unaligned = np.frombuffer(b" " + x.tobytes(), "f", offset=1).reshape(x.shape)
    for each in (x, x.T, x[::-1, ::2], np.broadcast_to(x[0], x.shape), unaligned, x.tolist()):
        assert_close(executable(each), 2 * np.asarray(each, "f"))


def test_lists_are_converted_to_the_input_dtype_if_representable():
    assert compile_doubler("bfloat16")([[1.5, 2]]).tolist() == [[3, 4]]
    int8_doubler = compile_doubler("int8")
    assert (int8_doubler([[2.0, -3]]).tolist(), int8_doubler([[]]).shape) == ([[4, -6]], (1, 0))
    for invalid in ([[300]], [np.array([300])], [[0.5]], [[np.nan]]):
        with pytest.raises(ValueError, match="int8 cannot hold"):
            int8_doubler(invalid)


def test_each_call_returns_new_outputs_and_keeps_no_reference():
    executable, x = compile_doubler(), create_matrix()
    first, second = executable(x), executable(x + 1)
    assert_close(first, 2 * x)
    weak_references = [weakref.ref(array) for array in (x, first, second)]
    del x, first, second
    assert not any(reference() is not None for reference in weak_references)


@pytest.mark.parametrize("wrap", [np.asarray, Producer])
def test_arrays_are_not_copied(wrap):
    executable, x, y = compile_doubler(), np.ones((1000, 1000), "f"), np.zeros((1000, 1000), "f")
    x.flags.writeable = False
    tracemalloc.start()
    result = executable(wrap(x), out=wrap(y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert np.shares_memory(result, y)
    assert (y == 2).all()


def test_an_output_may_be_an_input():
    x = create_matrix()
    compile_doubler()(x, out=x)
    assert_close(x, 2 * create_matrix())


def test_a_context_rereads_its_arrays_and_outlives_its_executable():
    context, x = kiln.Context(compile_doubler()), create_matrix()
    context.bind(x)
    gc.collect()
    context.prepare()
    x += 1
    assert_close(context.run(), 2 * x)
    assert "multiply" in context.explain()


def test_a_context_rejects_a_non_dense_input():
    for wrap in (np.asarray, Producer, memoryview):
        with pytest.raises(ValueError, match="dense"):
            kiln.Context(compile_doubler()).bind(wrap(create_matrix().T))


def test_a_context_enforces_its_memory_limit():
    context = kiln.Context(kiln.load(MODEL).compile())
    context.bind(X)
    context.set_limit(context.bytes_needed() - 1)
    with pytest.raises(kiln.KilnError) as raised:
        context.run()
    assert raised.value.status == "KILN_NO_MEMORY"


@pytest.mark.parametrize(
    ("invalid_call", "error", "message"),
    [
        (lambda f: f(create_matrix("float64")), kiln.KilnError, r'"x" is f64\[3, 4\], but .* f32'),
        (lambda f: f(create_matrix()[0]), kiln.KilnError, r'"x" is f32\[4\]'),
        (lambda f: f(np.zeros([1] * 20, "f")), kiln.KilnError, "8"),
        (lambda f: f(create_matrix("uint16")), TypeError, "no type uint16"),
        (lambda f: f(None), TypeError, "no type object"),
        (lambda f: f([[None, 1]]), TypeError, "does not consist of numbers"),
        (lambda f: f([["1", "2"]]), TypeError, "does not consist of numbers"),
        (lambda f: f(np.ma.array(create_matrix(), mask=True)), TypeError, "mask"),
        (
            lambda f: f(create_matrix(), out=[create_matrix().tolist()]),
            TypeError,
            "must hold arrays",
        ),
        (lambda f: f(), TypeError, "inputs are"),
        (lambda f: f.run({"z": create_matrix()}), TypeError, "inputs are"),
        (lambda f: f(create_matrix(), out=create_matrix().T), ValueError, r"float32\[3, 4\]"),
        (
            lambda f: f(create_matrix(), out=np.broadcast_to(create_matrix(), (3, 4))),
            ValueError,
            "writable",
        ),
        (lambda f: kiln.Context(f).run(), RuntimeError, "bind"),
    ],
)
def test_an_invalid_call_raises_and_leaves_the_executable_usable(invalid_call, error, message):
    executable = compile_doubler()
    executable(create_matrix())
    with pytest.raises(error, match=message):
        invalid_call(executable)
    assert_close(executable(create_matrix()), 2 * create_matrix())


def test_failures_to_load_and_to_compile_carry_kiln_s_message():
    with pytest.raises(kiln.KilnError, match=r"absent\.onnx.*No such file"):
        kiln.load(ROOT / "absent.onnx")
    with pytest.raises(kiln.KilnError, match="avx2"):
        kiln.load(MODEL).compile(target="sse")


def test_threads_share_an_executable():
    executable = kiln.load(MODEL).compile()
    batches = [1 + i % len(X) for i in range(200)]
    with ThreadPoolExecutor(8) as pool:
        for batch, y in zip(batches, pool.map(lambda n: executable(X[:n]), batches), strict=True):
            assert_close(y, Y[:batch])


def test_a_parameter_is_replaced_between_other_threads_runs():
    p = kiln.Program()
    p.output("y", p.input("x", "float32", []) * p.parameter("w", np.zeros(1 << 20, "f")))
    executable = p.compile(threads=1)

    def replace_or_run(i):
        if i % 4 == 0:
            executable.set_parameter("w", np.full(1 << 20, i, "f"))
        return np.ptp(executable(1))

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(replace_or_run, range(200)))


def test_a_run_releases_the_gil():
    """If the run held the GIL, the timer could not cancel it, and it would finish."""
    p = kiln.Program()
    limit = p.input("limit", "int64", [])
    p.output("n", kiln.while_loop(lambda n: n < limit, lambda n: [n + 1], [limit * 0])[0])
    context = kiln.Context(p.compile())
    context.bind(np.array(10**9))
    context.prepare()
    threading.Timer(0.05, context.cancel).start()
    with pytest.raises(kiln.KilnError) as raised:
        context.run()
    assert raised.value.status == "KILN_CANCELLED"
    context.resume()
    context.bind(np.array(3))
    assert context.run() == 3


def test_the_maximum_of_an_aligned_region_propagates_nan():
    program = kiln.Program()
    x = program.input("x", np.float32, [1, 1, 2, 2])
    boxes, images = np.float32([[0, 0, 1, 1]]), np.int64([0])
    program.output("y", kiln.ops.roi_align(x, boxes, images, 1, 1, mode="max"))
    assert np.isnan(program.compile()(np.float32([[[[1, np.nan], [2, 3]]]]))).all()
