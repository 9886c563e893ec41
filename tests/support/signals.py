"""Signals during long calls."""

import signal
from contextlib import contextmanager

import numpy as np

import kiln

HUGE_ITERATION_COUNT = 1 << 40
"""An iteration count that takes hours."""


def build_counter():
    """Builds x + limit * step, with a loop of `limit` iterations."""
    p = kiln.Program()
    x, limit = p.input("x", "float32", ["n"]), p.input("limit", "int64", [])
    (count,) = kiln.while_loop(lambda i: i < limit, lambda i: [i + 1], [limit * 0])
    p.output("y", x + count.astype("float32") * p.parameter("step", np.float32(1)))
    return p


def compile_counter():
    """Compiles the counter and runs it once, so that its kernels are loaded."""
    executable = build_counter().compile(threads=1)
    executable([0], 1)
    return executable


@contextmanager
def handle_alarms(handler, delay=0.1, interval=0):
    """Calls `handler` as a signal handler after `delay` seconds, and then at each `interval`."""
    previous = signal.signal(signal.SIGALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_REAL, delay, interval)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
