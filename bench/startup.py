"""Time a new process's first result and measure its peak memory, as Markdown tables."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kiln
from bench import Inputs, ModelNotFoundError
from bench.engines import (
    KILN,
    ONNX_RUNTIME,
    OPENVINO,
    Engine,
    Runner,
    compile_program,
    find_original_file,
)
from bench.exports import MINILM, NEXT_TOKEN, STARTUP_EXPORTS
from bench.worker import Worker
from bench.zoo import HEADLINE_MODELS, convert_to_onnx

PADDLE_MODEL_NAMES = ("MobileNetV2", "ResNet-50", "PP-OCRv5 detector", "PP-OCRv5 recogniser")
THREADS = 2
PROGRAM_COUNT = 100


class Start(NamedTuple):
    seconds: float
    """From the end of the engine's import to its first result."""
    megabytes: float


def measure_start(engine: Engine, directory: Path, x: Inputs) -> Start:
    with closing(Worker(engine.package)) as worker:
        output = worker.load(partial(engine.load, directory, THREADS, x))
        if isinstance(output, str):
            raise SystemExit(f"{engine.name} fails on {directory.name}: {output}")
        worker.run_round(0.0)
        return Start(worker.loading_seconds, worker.megabytes)


def load_bundle(
    load: Callable[[Path], kiln.Program], path: Path, _directory: Path, threads: int
) -> Runner:
    return compile_program(load(path), threads)


def measure_round(directory: Path, x: Inputs) -> list[Start]:
    """Returns a start for each time column of the table, in its order."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["KILN_CACHE_DIR"] = f"{temporary_directory}/cache"
        starts = [measure_start(engine, directory, x) for engine in (KILN, OPENVINO, KILN)]
        path = Path(temporary_directory, "model.kiln")
        kiln.load(find_original_file(directory)).save_bundle(path)
        bundles = [
            Engine("Kiln's bundle", partial(load_bundle, load, path), "kiln")
            for load in (kiln.load, kiln.map_bundle)
        ]
        return starts + [measure_start(engine, directory, x) for engine in (*bundles, ONNX_RUNTIME)]


def format_row(name: str, rounds: list[list[Start]]) -> str:
    cold, openvino, warm, bundle, mapped, onnx_runtime = (
        Start(*map(statistics.median, zip(*starts, strict=True)))
        for starts in zip(*rounds, strict=True)
    )
    cells = [
        f"{cold.seconds:.2f} ({cold.seconds / openvino.seconds:.1f}x)",
        f"{openvino.seconds:.2f}",
        *(
            f"{s.seconds:.3f} ({s.seconds / onnx_runtime.seconds:.2f}x)"
            for s in (warm, bundle, mapped)
        ),
        f"{onnx_runtime.seconds:.3f}",
        *(f"{start.megabytes:.0f}" for start in (warm, onnx_runtime)),
    ]
    return f"| {name} | {' | '.join(cells)} |"


def run_query(variant: int, literal: float) -> int:
    """Compiles and runs the one-kernel program numbered `variant`. Returns its compile count."""
    program = kiln.Program()
    y = program.input("x", "float32", ["n"]) * literal
    other = program.input("other", "float32", ["n"])
    for digit in np.base_repr(variant, 5).zfill(3):
        y = (y + other, y - other, y * other, y / other, other - y)[int(digit)]
    program.output("y", y)
    executable = program.compile()
    executable(*np.ones((2, 1000), np.float32))
    return executable.info.compiled


def print_small_programs() -> None:
    print("\n| small programs | seconds | kernels compiled |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["KILN_CACHE_DIR"] = cache_directory
        for title, literal in (("distinct", 1.5), ("with another literal", 2.5)):
            start_time = time.perf_counter()
            compiled_count = sum(run_query(i, literal) for i in range(PROGRAM_COUNT))
            seconds = time.perf_counter() - start_time
            print(f"| {PROGRAM_COUNT} {title} | {seconds:.2f} | {compiled_count} |")


def main() -> None:
    parser = argparse.ArgumentParser("./dev startup", description=__doc__)
    parser.add_argument("--models", type=Path, help="a directory of published models")
    parser.add_argument("--rounds", type=int, default=3, help="the number of starts of each kind")
    parser.add_argument("--only", default="", help="a part of the names of the models to time")
    arguments = parser.parse_args()
    print(
        "| model | Kiln, empty cache | OpenVINO | Kiln, warm cache | Kiln, bundle "
        "| Kiln, mapped bundle | ONNX Runtime | Kiln, MB | ONNX Runtime, MB |\n" + "|---" * 9 + "|"
    )
    paddle_models = [model for model in HEADLINE_MODELS if model.name in PADDLE_MODEL_NAMES]
    for model in [*paddle_models, MINILM, NEXT_TOKEN, *STARTUP_EXPORTS]:
        if arguments.only.lower() not in model.name.lower():
            continue
        try:
            directory = model.get_directory(arguments.models)
        except ModelNotFoundError as reason:
            print(f"{model.name} was skipped: {reason}.")
            continue
        convert_to_onnx(directory)
        x = model.make_inputs(1, model.shape)
        rounds = [measure_round(directory, x) for _ in range(arguments.rounds)]
        print(format_row(model.name, rounds), flush=True)
    print_small_programs()


if __name__ == "__main__":
    main()
