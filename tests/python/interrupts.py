"""Signal handlers run during long calls, and every object is usable afterwards."""

import os
import pickle
import signal
import threading
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

import kiln
from kiln._native import lib
from tests.support.programs import BUILD, assert_close
from tests.support.signals import (
    HUGE_ITERATION_COUNT,
    build_counter,
    compile_counter,
    handle_alarms,
)


def raise_keyboard_interrupt():
    signal.default_int_handler(signal.SIGINT, None)


def assert_interrupted(function, *arguments):
    with handle_alarms(raise_keyboard_interrupt), pytest.raises(KeyboardInterrupt):
        function(*arguments)


def bind_counter(executable):
    context, limit = kiln.Context(executable), np.array(HUGE_ITERATION_COUNT)
    context.bind([1], limit)
    return context, limit


def test_sigint_ends_a_loop():
    executable = compile_counter()
    context, limit = bind_counter(executable)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        executable([1], HUGE_ITERATION_COUNT)
    assert_interrupted(context.run)
    limit[...] = 3
    assert context.run().tolist() == executable([1], 3).tolist() == [4]


def test_a_handler_that_returns_does_not_end_the_call():
    executable, remaining = compile_counter(), iter(range(2))
    with handle_alarms(remaining.__next__, interval=0.1), pytest.raises(StopIteration):
        executable([1], HUGE_ITERATION_COUNT)


def test_a_handler_can_cancel_the_run():
    context, _ = bind_counter(compile_counter())
    with handle_alarms(context.cancel), pytest.raises(kiln.KilnError) as raised:
        context.run()
    assert raised.value.status == "KILN_CANCELLED"


@pytest.mark.parametrize(
    "reenter",
    [
        lambda executable, context: context.run(),
        lambda executable, context: context.bind([1], 1),
        lambda executable, context: executable.set_parameter("step", np.float32(2)),
    ],
)
def test_a_handler_that_reenters_gets_an_error(reenter):
    executable = compile_counter()
    context, limit = bind_counter(executable)
    with (
        handle_alarms(lambda: reenter(executable, context)),
        pytest.raises(RuntimeError, match="reentrant call"),
    ):
        context.run()
    limit[...] = 3
    assert context.run().tolist() == executable([1], 3).tolist() == [4]


def test_a_handler_can_use_other_objects_and_other_contexts():
    executable, results = compile_counter(), []
    context, _ = bind_counter(executable)

    def reload_model():
        other = pickle.loads(pickle.dumps(build_counter().compile()))
        other.set_parameter("step", np.float32(2))
        results.extend([other([1], 3).tolist(), executable([1], 3).tolist()])
        raise_keyboard_interrupt()

    with handle_alarms(reload_model), pytest.raises(KeyboardInterrupt):
        context.run()
    assert results == [[7], [4]]


def test_a_handler_cannot_reenter_a_compile(tmp_path, monkeypatch):
    compiler = tmp_path / "compiler"
    compiler.write_text("#!/bin/sh\nsleep 1000\n")
    compiler.chmod(0o700)
    monkeypatch.setenv("KILN_COMPILER", str(compiler))
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    p = kiln.Program()
    x = p.input("x", "float32", [3])
    p.output("y", x * 0.8125)
    executable = p.compile()
    with handle_alarms(lambda: x + 1), pytest.raises(RuntimeError, match="cannot modify"):
        p.save_bundle(tmp_path / "p.kiln")
    run = partial(executable, [1, 2, 3])
    with handle_alarms(run), pytest.raises(kiln.KilnError, match="already compiling"):
        run()


def test_one_long_sort_can_be_interrupted():
    p = kiln.Program()
    x = p.input("x", "float32", ["n"])
    p.output("order", kiln.ops.topk(x, x.shape[0])[1])
    context = kiln.Context(p.compile())
    values, order = np.random.default_rng(0).random(1 << 23, "f"), np.full(1 << 23, -1)
    context.bind(values, out=order)
    context.prepare()
    assert_interrupted(context.run)
    assert order[0] == -1  # It is the last to be written.


def test_waiting_for_another_thread_s_run_can_be_interrupted():
    executable = compile_counter()
    context, _ = bind_counter(executable)

    def run():
        with suppress(kiln.KilnError):
            context.run()

    thread = threading.Thread(target=run)
    thread.start()
    thread.join(0.1)
    try:
        assert_interrupted(executable.set_parameter, "step", np.float32(2))
        assert_interrupted(context.run)
        assert executable([1], 3).tolist() == [4]
    finally:
        context.cancel()
        thread.join()


def build_chain(block_count):
    """Adds `block_count` * 100 constants to its input."""
    block = kiln.Program()
    x = block.input("x", "float32", [64])
    for _ in range(100):
        x += np.full(64, 0.5, "f")
    block.output("y", x)
    p = kiln.Program()
    x = p.input("x", "float32", [64])
    for _ in range(block_count):
        (x,) = p.include(block, x)
    p.output("y", x)
    return p


def is_interrupted(function):
    """Whether a handler ended the call inside the library, and not before or after it."""
    with pytest.raises(kiln.KilnError):
        kiln.load("")  # Replaces the thread's last status.
    with suppress(KeyboardInterrupt), handle_alarms(raise_keyboard_interrupt, delay=0.02):
        function()
    return lib.kiln_last_status() == lib.KILN_CANCELLED


@pytest.mark.parametrize("call", ["compile", "save", "load"])
def test_a_large_program_s_calls_can_be_interrupted(call, tmp_path):
    path = tmp_path / "chain.json"
    for block_count in (32, 128, 512, 2048):  # Until the call is long enough on this machine.
        p = build_chain(block_count)
        p.save(path)
        functions = {
            "compile": p.compile,
            "save": partial(p.save, path),
            "load": partial(kiln.load, path),
        }
        if is_interrupted(functions[call]):
            break
    else:
        pytest.fail(f"{call} ran no signal handler")
    assert list(tmp_path.iterdir()) == [path]
    assert len(kiln.load(path)) == len(p) == 200 * block_count
    assert p.compile().output_names == ("y",)


@pytest.mark.parametrize("call", ["run", "prepare", "save_bundle", "pickle"])
def test_waiting_for_the_compiler_can_be_interrupted(call, tmp_path, monkeypatch):
    addend = np.float32(1000 + sum(call.encode()))  # A kernel that this process has not loaded.
    p = kiln.Program()
    p.output("y", p.input("x", "float32", [int(addend)]) + addend)
    executable, x = p.compile(), np.ones(int(addend), "f")
    context = kiln.Context(executable)
    context.bind(x)
    function = {
        "run": lambda: executable(x),
        "prepare": context.prepare,
        "save_bundle": lambda: p.save_bundle(tmp_path / "p.kiln"),
        "pickle": lambda: pickle.dumps(executable),
    }[call]

    stalled_compiler = tmp_path / "compiler"
    stalled_compiler.write_text("#!/bin/sh\nexec sleep 60\n")
    stalled_compiler.chmod(0o700)
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KILN_COMPILER", str(stalled_compiler))
    monkeypatch.setenv("KILN_COMPILER_SECONDS", "5")
    with handle_alarms(raise_keyboard_interrupt), pytest.raises(KeyboardInterrupt) as raised:
        function()
    assert raised.value.__context__ is None

    monkeypatch.setenv("KILN_COMPILER", str(BUILD / "kiln-compiler"))
    function()
    for y in (executable(x), context.run(), p.compile()(x)):
        assert_close(y, x + addend)
