"""Measures the overhead of a call from Python on tiny programs, in Kiln and in ONNX Runtime."""

import statistics
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from bench import Array, compute_relative_error
from bench.ops import backend_onnx
from bench.ops.case import Case
from bench.ops.implementations import build_program, load_from_builder
from bench.report import print_table_header, print_table_row
from bench.worker import Runnable, Worker

ROUND_SECONDS = 0.1


def make_random_array(*shape: int) -> Array:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def build_addition() -> Case:
    case = Case([make_random_array(4), -2 * make_random_array(4)])
    case("add", 0, 1)
    return case


def build_perceptron() -> Case:
    case, x = Case([make_random_array(1, 64)]), 0
    for width in (64, 64, 10):
        x = case("add", case("matmul", x, make_random_array(64, width)), make_random_array(width))
        x = case("relu", x) if width == 64 else x
    return case


def load_kiln_call(case: Case, threads: int) -> Runnable:
    return Runnable(partial(build_program(case).compile(threads=threads), *case.inputs))


def load_onnx_runtime_call(case: Case, threads: int) -> Runnable:
    session = backend_onnx.create_session(case, threads)
    names = [output.name for output in session.get_outputs()]
    feeds = {f"x{i}": x for i, x in enumerate(case.inputs)}
    return Runnable(partial(session.run, names, feeds), lambda outputs: outputs[0])


PROGRAMS = {"a sum of 4 elements": build_addition, "a 64-64-64-10 perceptron": build_perceptron}
CALL_MODES = {
    "arrays in and out": (load_kiln_call, load_onnx_runtime_call),
    "pre-bound": (load_from_builder, backend_onnx.load),
}


def measure_microseconds(case: Case, mode: str, round_count: int) -> list[float]:
    """Returns the median time of a call in Kiln and in ONNX Runtime."""
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker())) for _ in CALL_MODES[mode]]
        actual, expected = (
            worker.load(partial(implementation, case, 1))
            for worker, implementation in zip(workers, CALL_MODES[mode], strict=True)
        )
        if (
            isinstance(actual, str)
            or isinstance(expected, str)
            or not compute_relative_error(actual, expected) < 1e-5
        ):
            raise SystemExit(f"outputs differ: Kiln returns {actual}, ONNX Runtime {expected}")
        for _ in range(round_count):
            for worker in workers:
                worker.run_round(ROUND_SECONDS)
    return [1e6 * statistics.median(worker.samples) for worker in workers]


def print_call_overheads(round_count: int) -> None:
    print_table_header("program", "call from Python", "Kiln, µs", "ONNX Runtime, µs", "speedup")
    for name, build_case in PROGRAMS.items():
        for mode in CALL_MODES:
            kiln_time, baseline_time = measure_microseconds(build_case(), mode, round_count)
            print_table_row(
                name,
                mode,
                f"{kiln_time:.2f}",
                f"{baseline_time:.2f}",
                f"{baseline_time / kiln_time:.2f}x",
            )
