"""Runs an engine in a separate process, which is suspended outside its timing rounds.

Suspending it keeps its idle threads from spinning while another engine is timed.
"""

import importlib
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from bench import Array


@dataclass(frozen=True)
class Runnable:
    """A loaded model or case, with its inputs bound."""

    run: Callable[[], Any]
    get_output: Callable[[Any], Array] = np.asarray
    """Converts the return value of `run` to the output array."""


def read_peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def time_calls(run: Callable[[], object], seconds: float) -> list[float]:
    """Warms up for `seconds` / 3, then calls `run` for `seconds`. Returns each call's duration."""
    warmup_end = time.perf_counter() + seconds / 3
    samples: list[float] = []
    while (start := time.perf_counter()) < warmup_end + seconds or not samples:
        run()
        if start > warmup_end:
            samples.append(time.perf_counter() - start)
    return samples


def serve_requests(connection: Connection, package: str) -> None:
    importlib.import_module(package)
    runnable, initial_megabytes = Runnable(list), 0.0
    while True:
        request = connection.recv()
        if isinstance(request, float):
            connection.send(
                (time_calls(runnable.run, request), read_peak_megabytes() - initial_megabytes)
            )
            continue
        initial_megabytes, start_time = read_peak_megabytes(), time.perf_counter()
        try:
            runnable = request()
            connection.send((runnable.get_output(runnable.run()), time.perf_counter() - start_time))
        except Exception as error:
            connection.send((str(error), 0.0))


class Worker:
    def __init__(self, package: str = "") -> None:
        """`package` is imported before time or memory is measured."""
        self.package = package or "numpy"
        self.start()
        self.samples: list[float] = []
        self.loading_seconds = 0.0
        """The time from the end of the package's import to the first result."""
        self.megabytes = 0.0
        """The peak increase of resident memory from loading and running."""

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(
            target=serve_requests, args=(child_connection, self.package), daemon=True
        )
        self.process.start()
        child_connection.close()

    def send_request(self, request: object) -> Any:  # noqa: ANN401
        assert self.process.pid
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send(request)
        reply = self.connection.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return reply

    def load(self, loader: Callable[[], Runnable]) -> Array | str:
        """Calls `loader` in the worker and runs the result once. Returns the output or an error."""
        self.samples = []
        try:
            reply: tuple[Array | str, float] = self.send_request(loader)
        except EOFError:
            self.close()
            exit_code = self.process.exitcode
            self.start()
            return f"the worker process exited with code {exit_code}"
        output, self.loading_seconds = reply
        return output

    def run_round(self, seconds: float) -> None:
        samples, self.megabytes = self.send_request(seconds)
        self.samples += samples

    def close(self) -> None:
        self.process.kill()
        self.process.join()
