"""Loads each engine in its own process, checks its output, and times the engines in turn."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import Array, Inputs, compute_relative_error, compute_rms_error
from bench.engines import KILN, Engine
from bench.report import Result
from bench.worker import Worker

ROUND_SECONDS = 0.3


@dataclass(frozen=True)
class Case:
    directory: Path
    inputs: Inputs
    expected: Array
    tolerance: float | None = None
    """The largest relative error: above it, Kiln aborts the run and a baseline gets a note."""

    def check_output(self, engine: Engine, output: Array) -> str:
        """Returns the note for the engine's time."""
        error = compute_relative_error(output, self.expected)
        if self.tolerance is None or error <= self.tolerance:
            return ""
        if engine.name == KILN.name:
            raise SystemExit(
                f"Kiln's error on {self.directory.name} is {error:.1e}, above {self.tolerance}"
            )
        return f" (error {error:.0e})"


def measure_engines(
    engines: Sequence[Engine], case: Case, threads: int, round_count: int
) -> dict[str, Result]:
    """Returns the result of each engine that can run `case`, by name.

    Engines with the same name are alternative settings, of which the fastest is returned.
    """
    loaded_engines = []
    with ExitStack() as stack:

        def load_engine(engine: Engine) -> None:
            worker = stack.enter_context(closing(Worker(engine.package)))
            output = worker.load(partial(engine.load, case.directory, threads, case.inputs))
            if not isinstance(output, str):
                note = engine.note + case.check_output(engine, output)
                error = compute_rms_error(output, case.expected)
                loaded_engines.append((engine.name, worker, error, note))
            elif engine.fallback:
                load_engine(engine.fallback)
            else:
                label = engine.name + engine.note
                print(f"{label} fails on {case.directory.name}: {output}", file=sys.stderr)

        for engine in engines:
            load_engine(engine)
        for _ in range(round_count):
            for _, worker, _, _ in loaded_engines:
                worker.run_round(ROUND_SECONDS)
    results: dict[str, Result] = {}
    for name, worker, error, note in loaded_engines:
        result = Result(worker.samples, error, worker.megabytes, note)
        if name not in results or result.seconds < results[name].seconds:
            results[name] = result
    return results
