"""Time every op and type against other engines, on seeded random shapes, as Markdown tables."""

import argparse
import os
import re
import statistics
import sys
from contextlib import ExitStack, closing
from functools import partial

from bench import BUILD_DIRECTORY
from bench.engines import describe_versions
from bench.machine import describe_processor, estimate_memory_seconds
from bench.ops.catalogue import CaseSpec, list_case_specs, list_uncovered_ops
from bench.ops.check import is_output_correct, load_reference
from bench.ops.implementations import BASELINES, BUILDER, COMPILED_TORCH, FRONTENDS
from bench.ops.table import Row, print_rows, print_summary
from bench.worker import Worker

ROUND_COUNT, ROUND_SECONDS = 3, 0.004

BASELINE_ENVIRONMENT = {
    # Otherwise malloc maps new pages, which the OS must zero, for every large PyTorch result.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "TORCHINDUCTOR_CACHE_DIR": str(BUILD_DIRECTORY / "inductor"),
}


def measure_case(
    spec: CaseSpec,
    workers: dict[str, Worker],
    reference_worker: Worker,
    arguments: argparse.Namespace,
) -> Row | None:
    """Returns None if the case has no reference result.

    Raises RuntimeError if Kiln's output is wrong, or if the builder frontend fails.
    """
    gen = spec.generate(arguments.seed)
    expected = reference_worker.load(partial(load_reference, gen.case))
    if isinstance(expected, str):
        return None
    loaded_workers, footprint_bytes = {}, 0
    for name, worker in workers.items():
        if name == COMPILED_TORCH and not spec.is_fused:
            continue
        output = worker.load(partial((FRONTENDS | BASELINES)[name], gen.case, arguments.threads))
        if not isinstance(output, str) and is_output_correct(gen.case, output, expected):
            loaded_workers[name] = worker
            footprint_bytes = footprint_bytes or gen.case.get_footprint_bytes(output)
            continue
        reason = (
            output[:200] if isinstance(output, str) else "the output differs from the reference"
        )
        if name == BUILDER or (name in FRONTENDS and not isinstance(output, str)):
            raise RuntimeError(f"{gen.case.describe()}, frontend {name}: {reason}")
        if arguments.verbose:
            print(f"{spec.label}, {name}: {reason!r}", file=sys.stderr)
    for _ in range(ROUND_COUNT):
        for worker in loaded_workers.values():
            worker.run_round(ROUND_SECONDS)
    seconds = {name: statistics.median(worker.samples) for name, worker in loaded_workers.items()}
    memory_seconds = estimate_memory_seconds(arguments.threads, footprint_bytes)
    return Row(
        spec.label, gen.case.describe(), gen.size_class, spec.is_fused, seconds, memory_seconds
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench ops", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for labels such as 'topk f32 #1'")
    parser.add_argument("--without", nargs="+", default=[], choices=[*FRONTENDS, *BASELINES][1:])
    parser.add_argument(
        "--verbose", action="store_true", help="print why an implementation is skipped"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    os.environ.update(BASELINE_ENVIRONMENT)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-arguments.threads :])
    print(describe_processor(), describe_versions("onnxruntime", "torch", "jax"), sep="\n")
    rows, failures = [], []
    with ExitStack() as stack:
        names = [name for name in FRONTENDS | BASELINES if name not in arguments.without]
        workers = {name: stack.enter_context(closing(Worker())) for name in names}
        reference_worker = stack.enter_context(closing(Worker()))
        for spec in (spec for spec in list_case_specs() if re.search(arguments.only, spec.label)):
            try:
                rows.append(measure_case(spec, workers, reference_worker, arguments))
            except RuntimeError as reason:
                failures.append(f"Kiln fails on {spec.label}, {reason}")
    timed_rows = [row for row in rows if row and row.baseline_seconds]
    print_rows(timed_rows, names)
    print_summary(timed_rows, [name for name in names if name in FRONTENDS])
    print(f"\nNo baseline runs {len(rows) - len(timed_rows)} other cases.")
    if ops := list_uncovered_ops():
        print(f"These ops are in no family, and were not timed: {', '.join(ops)}.")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
