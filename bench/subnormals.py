"""Time models whose weights or activations are subnormal, as a Markdown table."""

import shutil
import statistics
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from bench import Array
from bench.engines import KILN
from bench.paddle_files import (
    GRAPH_FILE,
    WEIGHTS_FILE,
    read_parameters,
    read_weights,
    write_weights,
)
from bench.report import print_table_header, print_table_row
from bench.worker import Worker
from bench.zoo import CLASSIFIERS, ENCODER, Model

SUBNORMAL = np.float32(1e-40)
BIAS_OPERANDS = {
    ("batch_norm_", 1),
    ("batch_norm_", 4),
    ("layer_norm", 2),
    ("add", 1),
    ("reshape", 0),
}
"""The (op, operand index) pairs whose addition would make a subnormal activation normal again."""


def make_subnormal_weights(directory: Path) -> list[Array]:
    """Returns the weights, with a third of each matrix and filter scaled to be subnormal."""
    random = np.random.default_rng(0)
    return [
        np.where(random.random(w.shape) < (w.ndim > 1) / 3, w * SUBNORMAL, w)
        for w in read_weights(directory)
    ]


def make_subnormal_biases(directory: Path) -> list[Array]:
    pairs = zip(read_parameters(directory / GRAPH_FILE), read_weights(directory), strict=True)
    return [
        w * SUBNORMAL if (parameter.consumer, parameter.operand_index) in BIAS_OPERANDS else w
        for parameter, w in pairs
    ]


def measure_milliseconds(model: Model) -> list[float]:
    directory, (x,) = model.get_directory(None), model.make_inputs(1, model.shape)
    variants = (
        (read_weights, x),
        (make_subnormal_weights, x),
        (make_subnormal_biases, x * SUBNORMAL),
    )
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker())) for _ in variants]
        for worker, (get_weights, data) in zip(workers, variants, strict=True):
            variant_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            shutil.copy(directory / GRAPH_FILE, variant_directory)
            write_weights(variant_directory / WEIGHTS_FILE, get_weights(directory))
            if isinstance(
                output := worker.load(partial(KILN.load, variant_directory, 1, (data,))), str
            ):
                raise SystemExit(output)
        for worker in workers * 5:
            worker.run_round(0.3)
    return [1e3 * statistics.median(worker.samples) for worker in workers]


def main() -> None:
    print_table_header("model", "ms", "with subnormal weights", "with subnormal activations")
    for model in (*CLASSIFIERS[1:4], ENCODER):
        normal_time, *subnormal_times = measure_milliseconds(model)
        print_table_row(
            model.name,
            f"{normal_time:.2f}",
            *(f"{time / normal_time:.2f}x" for time in subnormal_times),
        )


if __name__ == "__main__":
    main()
