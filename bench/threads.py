"""Measures the default thread count when processes share the cores, and with sparse requests."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import numpy as np

from bench import Array, compute_relative_error
from bench.calls import load_kiln_call, load_onnx_runtime_call
from bench.engines import describe_versions
from bench.machine import describe_processor
from bench.ops.case import Case
from bench.report import print_table_header, print_table_row
from bench.worker import Runnable, Worker

ROUND_COUNT, ROUND_SECONDS = 5, 1.5
REQUEST_COUNT, IDLE_SECONDS = 20, 0.1
DEFAULT_THREADS = 0

Loader = Callable[[Case], Runnable]

CONFIGURATIONS: dict[str, Loader] = {
    "Kiln, default": partial(load_kiln_call, threads=DEFAULT_THREADS),
    "Kiln, 1 thread": partial(load_kiln_call, threads=1),
    "ONNX Runtime, default": partial(load_onnx_runtime_call, threads=DEFAULT_THREADS),
    "ONNX Runtime, 1 thread": partial(load_onnx_runtime_call, threads=1),
}


def build_convolutions(channel_count: int, image_size: int) -> Case:
    random = np.random.default_rng(0)
    case, x = (
        Case([random.standard_normal((1, channel_count, image_size, image_size), np.float32)]),
        0,
    )
    for _ in range(8):
        weights = random.standard_normal((channel_count, channel_count, 3, 3), np.float32)
        weights /= np.sqrt(4.5 * channel_count)
        x = case("relu", case("conv2d", x, weights, stride=[1, 1], padding=[1, 1]))
    return case


WORKLOADS = {"1x32x40x40": (32, 40), "1x128x56x56": (128, 56)}


def start_workers(stack: ExitStack, case: Case, process_count: int) -> dict[str, list[Worker]]:
    """Starts `process_count` workers for each configuration, and checks that the outputs agree."""
    groups = {
        name: [stack.enter_context(closing(Worker())) for _ in range(process_count)]
        for name in CONFIGURATIONS
    }
    outputs = [
        worker.load(partial(CONFIGURATIONS[name], case))
        for name, workers in groups.items()
        for worker in workers
    ]
    for output in outputs:
        if (
            isinstance(output, str)
            or not compute_relative_error(output, np.asarray(outputs[-1])) < 1e-4
        ):
            raise SystemExit(f"outputs differ: got {output}, expected {outputs[-1]}")
    return groups


def measure_latencies(case: Case, process_count: int) -> dict[str, Array]:
    """Returns seconds by configuration. They alternate, and each one's workers run concurrently."""
    with ExitStack() as stack, ThreadPoolExecutor(process_count) as executor:
        groups = start_workers(stack, case, process_count)
        for _ in range(ROUND_COUNT):
            for workers in groups.values():
                list(executor.map(lambda worker: worker.run_round(ROUND_SECONDS), workers))
    return {name: np.concatenate([w.samples for w in workers]) for name, workers in groups.items()}


def time_idle_periods(runnable: Runnable) -> Array:
    """Returns the process's CPU seconds in the idle period after each request."""
    samples = []
    for _ in range(REQUEST_COUNT):
        runnable.run()
        start = time.process_time()
        time.sleep(IDLE_SECONDS)
        samples.append(time.process_time() - start)
    return np.array(samples)


def load_sparse_requests(loader: Loader, case: Case) -> Runnable:
    return Runnable(partial(time_idle_periods, loader(case)))


def measure_spinning(loader: Loader, case: Case) -> float:
    with closing(Worker()) as worker:
        samples = worker.load(partial(load_sparse_requests, loader, case))
    if isinstance(samples, str):
        raise SystemExit(samples)
    return float(np.median(samples))


def main() -> None:
    core_count = len(os.sched_getaffinity(0))
    print(describe_processor(), describe_versions("onnxruntime"), sep="\n")
    print_table_header("input", "processes", "engine", "runs a second", "median, ms", "p99, ms")
    for workload, sizes in WORKLOADS.items():
        for process_count in sorted({1, core_count}):
            latencies = measure_latencies(build_convolutions(*sizes), process_count)
            for name, samples in latencies.items():
                quantiles = (
                    f"{1e3 * seconds:.2f}" for seconds in np.quantile(samples, [0.5, 0.99])
                )
                throughput = f"{process_count / samples.mean():.1f}"
                print_table_row(workload, process_count, name, throughput, *quantiles)
    print_table_header("engine", "CPU time while idle after a request, ms")
    for name, loader in CONFIGURATIONS.items():
        print_table_row(name, f"{1e3 * measure_spinning(loader, build_convolutions(32, 40)):.2f}")


if __name__ == "__main__":
    main()
