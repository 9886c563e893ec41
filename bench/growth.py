"""Show how time and memory grow with a program's length and an input's size, as Markdown tables."""

import argparse
import importlib
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

import kiln
from bench import Inputs, ModelNotFoundError
from bench.engines import KILN
from bench.ops.case import Case
from bench.ops.implementations import build_program
from bench.report import print_table_header, print_table_row
from bench.worker import Worker
from bench.zoo import CLASSIFIERS, DETECTOR, ENCODER, RECOGNISER

Result = TypeVar("Result")

INSTRUCTION_COUNTS = (1_000, 10_000, 100_000)
FORMATS = {"onnx": "ONNX", "paddle": "Paddle", "tensorflow": "TensorFlow"}
TENFOLD_INPUTS = [
    (CLASSIFIERS[1], 10, (3, 224, 224)),
    (DETECTOR, 1, (3, 2016, 2016)),
    (RECOGNISER, 1, (3, 48, 3200)),
    (ENCODER, 10, (128, 384)),
]
"""Each model, with a batch size and a shape that hold ten times its default input."""


def build_chain(case: Case, instruction_count: int) -> None:
    x = 0
    while len(case.instructions) < instruction_count:
        x = case("add", case("primitive_tanh", x), 1)


def build_fan_out(case: Case, instruction_count: int) -> None:
    """A third of the instructions consume one value, and a tree of adds sums their results."""
    shared, leaves, x = case("primitive_tanh", 0), [], 1
    for _ in range(instruction_count // 3):
        x = case("primitive_sin", x)
        leaves.append(case("multiply", shared, x))
    for i in range(0, 2 * len(leaves) - 2, 2):
        leaves.append(case("add", leaves[i], leaves[i + 1]))


def build_diamonds(case: Case, instruction_count: int) -> None:
    x = case("add", 0, 1)
    while len(case.instructions) < instruction_count:
        x = case("multiply", case("softmax", x, axis=-1), case("primitive_tanh", x))


def time_call(function: Callable[[], Result]) -> tuple[Result, str]:
    """Returns the result of `function`, and its time in milliseconds as text."""
    start_time = time.perf_counter()
    return function(), f"{1e3 * (time.perf_counter() - start_time):.1f}"


def create_planned_context(program: kiln.Program, case: Case) -> kiln.Context:
    """Does everything that precedes a run, except compiling the kernels."""
    context = kiln.Context(program.compile(threads=1))
    context.bind(*case.inputs)
    context.bytes_needed()
    return context


def time_import(case: Case, framework: str) -> str:
    with tempfile.TemporaryDirectory() as directory:
        importlib.import_module(f"bench.ops.backend_{framework}").export(case, Path(directory))
        return time_call(partial(kiln.load, directory))[1]


def print_compile_times(formats: list[str]) -> None:
    print_table_header(
        "graph",
        "instructions",
        "building",
        *(FORMATS[framework] for framework in formats),
        "planning",
    )
    for name, build_graph in {
        "chain": build_chain,
        "fan": build_fan_out,
        "diamonds": build_diamonds,
    }.items():
        for instruction_count in INSTRUCTION_COUNTS:
            case = Case([np.ones((4, 64), np.float32)] * 2, dynamic_axes=1)
            build_graph(case, instruction_count)
            program, build_time = time_call(partial(build_program, case))
            _, plan_time = time_call(partial(create_planned_context, program, case))
            import_times = [time_import(case, framework) for framework in formats]
            print_table_row(name, f"{instruction_count:,}", build_time, *import_times, plan_time)


def measure_time_and_memory(directory: Path, x: Inputs) -> tuple[float, float]:
    with closing(Worker()) as worker:
        if isinstance(output := worker.load(partial(KILN.load, directory, 2, x)), str):
            raise SystemExit(output)
        worker.run_round(2.0)
        return 1e3 * statistics.median(worker.samples), worker.megabytes


def print_input_scaling(published_directory: Path | None) -> None:
    print_table_header("model", "ms", "ms, tenfold", "ratio", "MB", "MB, tenfold")
    for model, batch, shape in TENFOLD_INPUTS:
        try:
            directory = model.get_directory(published_directory)
        except ModelNotFoundError as reason:
            print(f"{model.name} is skipped: {reason}.")
            continue
        default, tenfold = (
            measure_time_and_memory(directory, model.make_inputs(*size))
            for size in ((1, model.shape), (batch, shape))
        )
        cells = f"{default[0]:.1f}", f"{tenfold[0]:.1f}", f"{tenfold[0] / default[0]:.1f}x"
        print_table_row(model.name, *cells, f"{default[1]:.0f}", f"{tenfold[1]:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser("./dev growth", description=__doc__)
    parser.add_argument("--models", type=Path, help="a directory of published models")
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=[*FORMATS])
    arguments = parser.parse_args()
    print_input_scaling(arguments.models)
    print_compile_times(arguments.formats)


if __name__ == "__main__":
    main()
