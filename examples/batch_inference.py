"""Runs a model of one input over a directory of .npy files, on a Ray cluster.

For each input NAME.npy it writes NAME.npz, with the outputs in order as arr_0, arr_1 and so on.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.util import ActorPool

import kiln


class Worker:
    """The executable arrives as its bundle, so a worker needs no compiler and no shared files."""

    def __init__(self, executable: kiln.Executable) -> None:
        self.executable = executable

    def run(self, name: str, x: NDArray[Any]) -> tuple[str, list[NDArray[Any]]]:
        try:
            return name, list(self.executable.run({self.executable.input_names[0]: x}).values())
        except kiln.KilnError as error:
            error.add_note(f"The input is {name}.npy.")
            raise


def run_directory(
    executable: kiln.Executable, input_directory: Path, output_directory: Path, worker_count: int
) -> int:
    """Returns the number of files. Each is read only when a worker is free for it."""
    files = sorted(path for path in input_directory.iterdir() if path.suffix == ".npy")
    executable_ref = ray.put(executable)  # Pickled once, for all workers.
    actor = ray.remote(num_cpus=executable.info.threads)(Worker)
    pool = ActorPool([actor.remote(executable_ref) for _ in range(worker_count)])
    output_directory.mkdir(parents=True, exist_ok=True)
    results = pool.map_unordered(
        lambda worker, path: worker.run.remote(path.stem, np.load(path)), files
    )
    for name, arrays in results:
        np.savez(output_directory / f"{name}.npz", *arrays)
    return len(files)


def parse_address(address: str) -> str:
    """Rejects what would have ray.init start a cluster, which queries cloud metadata servers."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address in ("", "local"):
        raise argparse.ArgumentTypeError(f"{address!r} is not the address of a running cluster")
    return address


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("outputs", type=Path)
    parser.add_argument(
        "--workers", type=int, help="by default, as many as the cluster's CPUs allow"
    )
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument(
        "--address", type=parse_address, required=True, help="of a running cluster, or auto"
    )
    arguments = parser.parse_args()

    executable = kiln.load(arguments.model).compile(threads=arguments.threads)
    ray.init(arguments.address)
    max_workers = int(ray.cluster_resources()["CPU"]) // executable.info.threads
    worker_count = arguments.workers or max_workers
    if not 0 < worker_count <= max_workers:  # Ray would wait for ever to start the rest.
        parser.error(
            f"--workers is {worker_count}, but the cluster has CPUs for {max_workers} workers"
        )
    file_count = run_directory(executable, arguments.inputs, arguments.outputs, worker_count)
    print(f"{worker_count} workers ran {file_count} files.")


if __name__ == "__main__":
    main()
