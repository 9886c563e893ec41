"""Each of Paddle's ops with each dynamic axis empty, as a first run and after a non-empty one.

Paddle crashes on some of these inputs, so every run is in a child process.
"""

import multiprocessing
import signal
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial

import numpy as np
import paddle

import kiln
from tests.conformance.cases import compute_error
from tests.conformance.command import TOLERANCE
from tests.conformance.paddle_ops.case import run_saved_model
from tests.conformance.paddle_ops.empty_rows import ROWS

SIZES = {"a": 2, "b": 4, "c": 4, "d": 2, "h": 4, "n": 3, "w": 6}
TIMEOUT_SECONDS = 120

# By row, the empty axes for which Paddle's result is not compared. Kiln may report an error.
UNCOMPARED_AXES = {
    # The result needs an element that does not exist, and Paddle returns a filler value.
    **dict.fromkeys(("argmax", "argmin", "integer_mean", "topk", "split"), "b"),
    **dict.fromkeys(("argmax_of_all", "argmin_of_all"), "ab"),
    **dict.fromkeys(("pad3d_reflect", "pad3d_replicate", "pad3d_circular"), "hw"),
    **dict.fromkeys(("padded_max_pool2d", "inclusive_avg_pool2d", "adaptive_max_pool2d"), "hw"),
    **dict.fromkeys(("grid_sample", "nearest_grid_sample"), "hw"),
    # Paddle returns uninitialised memory.
    **dict.fromkeys(("amax", "amin"), "b"),
    **dict.fromkeys(("amax_of_all", "amin_of_all"), "ab"),
    # An index is out of range, and Paddle does not check it.
    **dict.fromkeys(("scatter", "scatter_adding", "scatter_nd_add", "set_value_index"), "a"),
    **dict.fromkeys(("index_add", "index_put", "gather", "gather_nd"), "a"),
    **dict.fromkeys(("put_along_axis", "take_along_axis"), "b"),
    # Paddle ignores the attribute `shape`.
    "full_batch_size_like": "ab",
}


def parse_signature(signature):
    """Returns the axes and the dtype of each input, by name."""
    words = [f"{word}:float32".split(":")[:2] for word in signature.split()]
    return {f"x{index}": word for index, word in enumerate(words)}


def make_inputs(signature, sizes):
    random, inputs = np.random.default_rng(0), {}
    for name, (axes, dtype) in parse_signature(signature).items():
        shape = [int(axis) if axis.isdigit() else sizes[axis] for axis in axes]
        values = random.standard_normal(shape)
        inputs[name] = (values if dtype == "float32" else values > 0).astype(dtype)
    return inputs


def export_row(name, directory):
    signature, function = ROWS[name]
    paddle.enable_static()
    paddle.seed(0)
    inputs = [
        paddle.static.data(label, [int(axis) if axis.isdigit() else -1 for axis in axes], dtype)
        for label, (axes, dtype) in parse_signature(signature).items()
    ]
    outputs = paddle.utils.flatten(function(*inputs))
    executor = paddle.static.Executor()
    executor.run(paddle.static.default_startup_program())
    inputs = [each for each in inputs if not each.use_empty()]
    paddle.static.save_inference_model(f"{directory}/inference", inputs, outputs, executor)


def try_paddle(directory, inputs):
    """Returns the outputs, or None if Paddle rejects the inputs or leaves an output unset."""
    paddle.disable_signal_handler()
    try:
        outputs = run_saved_model(directory, inputs)
    except Exception:
        return None
    return None if any(output is None for output in outputs) else outputs


def run_kiln(directory, runs):
    """Returns the outputs or the error message for each of `runs`, all on one new executable."""
    program = kiln.load(directory)
    executable, results = program.compile(), []
    for inputs in runs:
        try:
            results.append(
                [*executable.run({name: inputs[name] for name in program.inputs}).values()]
            )
        except kiln.KilnError as error:
            results.append(str(error))
    return results


def call_in_child(function, *arguments):
    """Raises BrokenProcessPool if the child crashes or exceeds TIMEOUT_SECONDS."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context, signal.alarm, (TIMEOUT_SECONDS,)) as pool:
        return pool.submit(function, *arguments).result()


def run_paddle(directory, inputs):
    try:
        return call_in_child(try_paddle, directory, inputs)
    except BrokenProcessPool:
        return None


def are_equal(actual, expected):
    if isinstance(actual, str) or isinstance(expected, str):
        return isinstance(actual, str) and isinstance(expected, str)
    return all(compute_error(*pair) <= TOLERANCE for pair in zip(actual, expected, strict=True))


def describe_result(result):
    if result is None or isinstance(result, str):
        return str(result)
    return ", ".join(f"{each.dtype}{each.shape} {each.ravel()[:3]}" for each in result)


def check_row(name):
    signature, failures, compared_count = ROWS[name][0], [], 0
    axes = sorted(
        {axis for axes, _ in parse_signature(signature).values() for axis in axes} & {*SIZES}
    )
    non_empty = make_inputs(signature, SIZES)
    with tempfile.TemporaryDirectory() as directory:
        call_in_child(export_row, name, directory)
        expected_non_empty = call_in_child(run_saved_model, directory, non_empty)
        for axis in axes:
            empty = make_inputs(signature, {**SIZES, axis: 0})
            first, middle, last = call_in_child(run_kiln, directory, [empty, non_empty, empty])
            expected = (
                None if axis in UNCOMPARED_AXES.get(name, "") else run_paddle(directory, empty)
            )
            compared_count += expected is not None
            for label, actual, reference in (
                ("first run", first, first if expected is None else expected),
                ("non-empty run", middle, expected_non_empty),
                ("last run", last, first),
            ):
                if not are_equal(actual, reference):
                    failures.append(
                        f"{axis} = 0, {label}: {describe_result(actual)}; "
                        f"expected {describe_result(reference)}"
                    )
    assert not failures, "\n".join(failures)
    return f"{len(axes)} axes, of which {compared_count} have a result in Paddle"


def list_checks():
    for name in ROWS:
        yield f"Paddle empty axes: {name}", partial(check_row, name)
