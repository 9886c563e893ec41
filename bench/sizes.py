"""Run the OCR models over random input sizes, as a Markdown table of time and memory."""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import kiln
from bench import ModelNotFoundError
from bench.zoo import DETECTOR, RECOGNISER

Shape = tuple[int, ...]
SHAPE_COUNT = 500


def sample_page_shape(random: np.random.Generator) -> Shape:
    return (1, 3, *(32 * int(n) for n in random.integers(1, 31, 2)))


def sample_line_shape(random: np.random.Generator) -> Shape:
    return (int(random.integers(1, 7)), 3, 48, int(random.integers(16, 641)))


SHAPE_BENCHMARKS = (
    (DETECTOR, sample_page_shape, (1, 3, 960, 960)),
    (RECOGNISER, sample_line_shape, (6, 3, 48, 640)),
)


def sample_distinct_shapes(
    sample_shape: Callable[[np.random.Generator], Shape], seed: int
) -> list[Shape]:
    random = np.random.default_rng(seed)
    shapes: dict[Shape, None] = {}
    while len(shapes) < SHAPE_COUNT:
        shapes[sample_shape(random)] = None
    return list(shapes)


def read_resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def run_shapes(
    directory: Path, shapes: list[Shape], repeat_count: int
) -> tuple[list[list[float]], int, float]:
    """Returns each shape's times, the number of kernels compiled after the first shape, and the
    peak increase of resident memory in MB.
    """
    data = np.random.default_rng(0).standard_normal(max(map(np.prod, shapes)), np.float32)
    initial_megabytes = read_resident_megabytes()
    executable = kiln.load(directory).compile(threads=2, picklable=False)
    times: list[list[float]] = []
    compiled_counts, resident_megabytes = [], []
    for shape in shapes:
        x = data[: np.prod(shape)].reshape(shape)
        times.append([])
        for _ in range(repeat_count):
            start_time = time.perf_counter()
            output = executable(x)
            times[-1].append(time.perf_counter() - start_time)
            resident_megabytes.append(read_resident_megabytes())
            del output  # After its memory is measured, and before the next run is timed.
        compiled_counts.append(executable.info.compiled)
    return (
        times,
        compiled_counts[-1] - compiled_counts[0],
        max(resident_megabytes) - initial_megabytes,
    )


def main() -> None:
    parser = argparse.ArgumentParser("./dev sizes", description=__doc__)
    parser.add_argument("--models", type=Path, help="a directory of published models")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(
        "| model | compiled later | new size / repeat: total | median | "
        "MB, largest alone | MB, all sizes |\n|---|---|---|---|---|---|"
    )
    # Each benchmark runs in a new process, so that no earlier allocation affects its memory.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for model, sample_shape, largest_shape in SHAPE_BENCHMARKS:
            try:
                directory = model.get_directory(arguments.models)
            except ModelNotFoundError as reason:
                print(f"{model.name} was skipped: {reason}.")
                continue
            shapes = sample_distinct_shapes(sample_shape, arguments.seed)
            (_, *times), compiled_count, _ = pool.apply(
                run_shapes, (directory, [largest_shape, *shapes], 2)
            )
            largest_shape_megabytes = pool.apply(run_shapes, (directory, [largest_shape], 1))[2]
            all_shapes_megabytes = pool.apply(run_shapes, (directory, [*shapes, largest_shape], 1))[
                2
            ]
            total_ratio = sum(first_time for first_time, _ in times) / sum(
                repeat_time for _, repeat_time in times
            )
            median_ratio = statistics.median(
                first_time / repeat_time for first_time, repeat_time in times
            )
            cells = f"{compiled_count} | {total_ratio:.3f} | {median_ratio:.3f}"
            cells += f" | {largest_shape_megabytes:.0f} | {all_shapes_megabytes:.0f}"
            print(f"| {model.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
