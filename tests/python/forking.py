"""A child can use every object, whatever other threads were doing with it at the fork."""

import os
import signal
import threading
import time
import traceback
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import kiln
from tests.support.signals import HUGE_ITERATION_COUNT, compile_counter, handle_alarms

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

TIMEOUT_SECONDS = 10


def run_in_child(check):
    """Returns the child's exit code."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    threading.Timer(TIMEOUT_SECONDS, os.kill, [os.getpid(), signal.SIGKILL]).start()
    try:
        check()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


@contextmanager
def run_on_thread(function, stop):
    thread = threading.Thread(target=function)
    thread.start()
    time.sleep(0.05)
    try:
        yield
    finally:
        stop()
        thread.join()


def run_until_cancelled(context):
    def run():
        with suppress(kiln.KilnError):
            context.run()

    return run_on_thread(run, context.cancel)


@pytest.mark.parametrize("has_waiting_writer", [False, True])
def test_a_fork_during_a_run(has_waiting_writer):
    executable, limit = compile_counter(), np.array(HUGE_ITERATION_COUNT)
    context = kiln.Context(executable)
    context.bind([1], limit)

    def write():
        if has_waiting_writer:
            executable.set_parameter("step", np.float32(5))

    def check():
        executable.set_parameter("step", np.float32(2))
        assert executable([1], 3).tolist() == [7]
        limit[...] = 4
        assert context.run().tolist() == [9]

    with run_until_cancelled(context), run_on_thread(write, context.cancel):
        assert run_in_child(check) == 0
    assert executable([1], 3).tolist() == [16 if has_waiting_writer else 4]


def test_a_fork_during_set_parameter():
    values = [np.full(1 << 21, i, "f") for i in range(2)]
    p = kiln.Program()
    p.output("y", p.input("x", "float32", []) * p.parameter("w", values[0]))
    executable, is_done = p.compile(threads=1, picklable=False), threading.Event()
    executable(1)

    def write():
        while not is_done.is_set():
            for value in values:
                executable.set_parameter("w", value)

    def check():
        assert np.ptp(executable(1)) == 0

    with run_on_thread(write, is_done.set):
        assert not any(run_in_child(check) for _ in range(5))


def test_a_child_of_another_thread_can_be_interrupted():
    executable, exit_codes = compile_counter(), []

    def check():
        with handle_alarms(lambda: 1 / 0), pytest.raises(ZeroDivisionError):
            executable([1], HUGE_ITERATION_COUNT)

    with run_on_thread(lambda: exit_codes.append(run_in_child(check)), stop=lambda: None):
        pass
    assert exit_codes == [0]


def test_a_child_that_a_signal_handler_forks_can_run():
    executable, exit_codes = compile_counter(), []

    def check():
        assert executable([1], 3).tolist() == compile_counter()([1], 3).tolist() == [4]

    def respawn():
        exit_codes.append(run_in_child(check))
        raise KeyboardInterrupt

    with handle_alarms(respawn), pytest.raises(KeyboardInterrupt):
        executable([1], HUGE_ITERATION_COUNT)
    assert exit_codes == [0]


def test_a_child_that_returns_from_the_handler_does_not_wait_for_the_parent_s_workers():
    p = kiln.Program()
    x = p.input("x", "float32", ["n"])
    p.output("y", kiln.ops.reduce_max(kiln.ops.primitive_tanh(x[:, None] - x), [1]))
    executable, child_ids = p.compile(threads=2), []
    executable([0])

    def fork():
        if child_id := os.fork():
            child_ids.append(child_id)
            raise KeyboardInterrupt
        threading.Timer(TIMEOUT_SECONDS, os.kill, [os.getpid(), signal.SIGKILL]).start()

    try:
        with handle_alarms(fork, delay=0.3), suppress(KeyboardInterrupt):
            executable(np.zeros(1 << 22, "f"))
    except kiln.KilnError as error:
        os._exit(error.status != "KILN_CANCELLED" or executable([1]).tolist() != [0])
    assert [os.waitpid(child_id, 0)[1] for child_id in child_ids] == [0]
