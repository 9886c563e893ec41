"""A run never uses memory that an array has released, nor a copy in place of the array."""

import array
import ctypes
import mmap
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kiln
from tests.support import tensor_checks
from tests.support.dlpack import Producer, Tensor
from tests.support.programs import assert_close
from tests.support.signals import compile_counter
from tests.support.tensor_checks import X, compile_adder

VIEWS = {
    "itself": lambda x: x,
    "slice": lambda x: x[:][:],
    "subclass": lambda x: x.view(np.recarray),
    "memoryview": memoryview,
    "frombuffer": lambda x: np.frombuffer(memoryview(x), "f"),
    "as_strided": as_strided,
}


class Convertible:
    def __init__(self, convert):
        self.convert = convert

    def __array__(self, dtype=None, copy=None):
        return self.convert()


class CopyingProducer(Producer):
    def __dlpack__(self, **options):
        return self.data.copy().__dlpack__(**options)


@pytest.mark.parametrize("check", tensor_checks.CHECKS)
def test_reallocated_tensors(check):
    check(Tensor)


def test_a_tensor_s_negative_bit_is_resolved_or_rejected():
    tensor_checks.check_a_negated_view(Tensor(X, is_negated=True), -X)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_bound_array_cannot_be_resized(view):
    x, y, context = X.copy(), X.copy(), kiln.Context(compile_adder())
    context.bind(view(x), out=view(y))
    for bound in (x, y):
        with pytest.raises(ValueError, match="cannot resize"):
            bound.resize(1 << 20, refcheck=False)
    context.run()
    assert_close(y, X + 0.5)
    context.bind(X)
    x.resize(1 << 20, refcheck=False)


def test_a_context_s_own_output_cannot_be_resized():
    context = kiln.Context(compile_adder())
    context.bind(X)
    with pytest.raises(ValueError, match="cannot resize"):
        context.run().resize(1 << 20, refcheck=False)


def test_another_thread_cannot_resize_an_array_during_a_call():
    executable, x, errors = compile_counter(), X.copy(), []
    has_started = threading.Event()

    def resize():
        has_started.wait()
        try:
            x.resize(1 << 20, refcheck=False)
        except ValueError as error:
            errors.append(error)

    def get_limit():
        """The call converts this input after it has taken x."""
        has_started.set()
        thread.join()
        return np.array(2)

    thread = threading.Thread(target=resize)
    thread.start()
    assert_close(executable(x, Convertible(get_limit)), X + 2)
    assert errors


def test_a_replaced_storage_stays_valid_until_the_call_ends():
    x = Tensor(X)

    def get_limit():
        x.data = Tensor(-X)
        return np.array(2)

    assert_close(compile_counter()(x, Convertible(get_limit)), X + 2)


def test_a_run_rebinds_an_array_whose_state_is_replaced():
    x, context = X.copy(), kiln.Context(compile_adder())
    context.bind(x)
    x.__setstate__(np.ones(1000, "f").__reduce__()[2])
    assert_close(context.run(), np.full(1000, 1.5, "f"))


def test_a_view_of_freed_memory_is_rejected():
    x = np.ones(1000, "f")
    dense, strided = x[500:], x[::2]
    x.resize(1, refcheck=False)
    for view in (dense, strided):
        with pytest.raises(ValueError, match=r"float32\[500\] array refers to freed memory"):
            compile_adder()(view)


@pytest.mark.parametrize(
    ("create_buffer", "free"),
    [
        (lambda: mmap.mmap(-1, X.nbytes), mmap.mmap.close),
        (lambda: bytearray(X.nbytes), bytearray.clear),
        (lambda: array.array("f", X), array.array.pop),
    ],
    ids=["mmap", "bytearray", "array"],
)
def test_a_bound_buffer_cannot_be_freed(create_buffer, free):
    buffer, context = create_buffer(), kiln.Context(compile_adder())
    x = np.ndarray(X.shape, "f", buffer)  # This alone does not hold the buffer.
    x[:] = X
    context.bind(x)
    with pytest.raises(BufferError):
        free(buffer)
    assert_close(context.run(), X + 0.5)


def test_a_closed_mapping_is_rejected():
    with mmap.mmap(-1, X.nbytes) as mapping:
        x = np.ndarray(X.shape, "f", mapping)
    with pytest.raises(ValueError, match="closed"):
        kiln.Context(compile_adder()).bind(x)


def test_a_resized_ctypes_buffer_is_rejected():
    buffer, context = (ctypes.c_float * 1)(), kiln.Context(compile_adder())
    context.bind(np.frombuffer(buffer, "f"))
    ctypes.resize(buffer, 1 << 20)
    with pytest.raises(ValueError, match="freed memory"):
        context.run()


@pytest.mark.parametrize("through_dlpack", [True, False])
def test_a_run_rebinds_a_foreign_tensor(through_dlpack):
    x, y, context = Producer(X.copy()), Producer(X.copy()), kiln.Context(compile_adder())
    if through_dlpack:
        context.bind(x, out=y)
    else:
        context.bind(Convertible(lambda: x.data), out=Convertible(lambda: y.data))
    x.data, y.data = -X, X.copy()
    context.run()
    assert_close(y.data, 0.5 - X)


@pytest.mark.parametrize("copying", [Convertible(X.copy), CopyingProducer(X)])
def test_an_object_that_converts_to_a_copy_is_only_an_input_of_a_call(copying):
    executable = compile_adder()
    assert_close(executable(copying), X + 0.5)
    with pytest.raises(ValueError, match="output 'y' must share its memory"):
        executable(X, out=copying)
    with pytest.raises(ValueError, match="input 'x' must share its memory"):
        kiln.Context(executable).bind(copying)
