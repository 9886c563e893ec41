"""Time updates of state in place, and a decoder's growing cache, beside ONNX Runtime."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import kiln
from bench import Array, ModelNotFoundError, compute_relative_error
from bench.decoding import STEP_COUNT
from bench.engines import ONNX_FILE, bind_session, create_session
from bench.exports import NEXT_TOKEN
from bench.report import print_table_header, print_table_row

WIDTH = 768
ROW_COUNTS = (16, 1024, 16384)
PAST_LENGTHS = (16, 2048)
CACHE_COUNT, HEAD_COUNT, HEAD_SIZE, POSITION_COUNT = 12, 12, 64, 1024
CAPACITY = max(PAST_LENGTHS) + STEP_COUNT
MAX_ERROR = 1e-4

Step = Callable[[], object]

UPDATE_MODEL = """
<ir_version: 8, opset_import: ["" : 18]>
update (float[rows, {width}] state, {inputs}) => (float[rows, {width}] next_state) {{ {body} }}
"""
ROW_UPDATE = UPDATE_MODEL.format(
    width=WIDTH,
    inputs=f"int64[1, 1] index, float[1, {WIDTH}] row",
    body="next_state = ScatterND(state, index, row)",
)
GRADIENT_STEP = UPDATE_MODEL.format(
    width=WIDTH,
    inputs=f"float[rows, {WIDTH}] gradient",
    body="rate = Constant<value = float {0.1}>() "
    "step = Mul(gradient, rate) next_state = Sub(state, step)",
)


def make_random_array(*shape: int) -> Array:
    return np.random.default_rng(shape).random(shape, np.float32) - np.float32(0.5)


def time_steps(steps: Sequence[Step], round_count: int) -> list[float]:
    """Returns each step's median seconds. Steps take turns, so that noise affects them alike."""
    samples: list[list[float]] = [[] for _ in steps]
    for _ in range(round_count):
        for step, step_samples in zip(steps, samples, strict=True):
            start_time = time.perf_counter()
            step()
            step_samples.append(time.perf_counter() - start_time)
    return list(map(statistics.median, samples))


def require_close(actual: Array, expected: Array) -> None:
    error = compute_relative_error(actual, expected)
    if not error <= MAX_ERROR:
        raise SystemExit(f"Kiln and ONNX Runtime differ by {error:.1e}, above {MAX_ERROR}")


# ---- Updates


def bind_update(session: onnxruntime.InferenceSession, inputs: Sequence[Array]) -> Step:
    """Binds the output to the first input, which lets ONNX Runtime update it in place too."""
    arrays = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return bind_session(session, arrays | {"next_state": inputs[0]})


def print_update_row(
    label: str, path: Path, operands: Sequence[Array], row_count: int, arguments: argparse.Namespace
) -> None:
    state, peer_state = make_random_array(row_count, WIDTH), make_random_array(row_count, WIDTH)
    context = kiln.Context(kiln.load(path).compile(threads=arguments.threads))
    context.bind(state, *operands, out=state)
    steps = (
        context.run,
        bind_update(create_session(path, arguments.threads), [peer_state, *operands]),
    )
    for step in steps:
        step()
    require_close(state, peer_state)
    times = [f"{1e6 * time_steps([step], arguments.rounds)[0]:,.1f}" for step in steps]
    print_table_row(label, f"[{row_count}, {WIDTH}]", *times, f"{context.bytes_needed():,}")


def print_updates(directory: Path, arguments: argparse.Namespace) -> None:
    print_table_header("update", "state", "Kiln, µs", "ONNX Runtime, µs", "Kiln's working bytes")
    path = directory / "update.onnx"
    onnx.save(onnx.parser.parse_model(ROW_UPDATE), path)
    for row_count in ROW_COUNTS:
        operands = [np.array([[7]], np.int64), make_random_array(1, WIDTH)]
        print_update_row("one row", path, operands, row_count, arguments)
    onnx.save(onnx.parser.parse_model(GRADIENT_STEP), path)
    for row_count in ROW_COUNTS:
        operands = [make_random_array(row_count, WIDTH)]
        print_update_row("`w -= 0.1 * g`", path, operands, row_count, arguments)


# ---- The decoder


def save_long_decoder(directory: Path) -> Path:
    """Repeats the model's table of position embeddings, so that it accepts CAPACITY tokens."""
    model = onnx.load(NEXT_TOKEN.get_directory(None) / ONNX_FILE)
    for weights in model.graph.initializer:
        if list(weights.dims) == [POSITION_COUNT, WIDTH]:
            table = np.resize(numpy_helper.to_array(weights), (CAPACITY, WIDTH))
            weights.CopyFrom(numpy_helper.from_array(table, weights.name))
    del model.graph.value_info[:]
    onnx.save(model, directory / "decoder.onnx")
    return directory / "decoder.onnx"


class Decoder:
    """Appends a token to a cache of `past_length` tokens, and starts over every STEP_COUNT."""

    def __init__(self, cache: Array, past_length: int) -> None:
        self.cache, self.past_length, self.step_index = cache, past_length, 0
        self.token = np.array([[464]], np.int64)
        self.dense_cache = [np.ascontiguousarray(x[:, :, :past_length]) for x in cache]
        self.presents = self.dense_cache

    def advance(self) -> int:
        """Returns how many tokens have been appended."""
        self.step_index += 1
        return (self.step_index - 1) % STEP_COUNT

    def run_kiln(self, executable: kiln.Executable) -> Array:
        length = self.past_length + self.advance()
        out = (None, *self.cache[..., : length + 1, :])
        return np.asarray(executable(self.token, *self.cache[..., :length, :], out=out)[0])

    def run_session(self, session: onnxruntime.InferenceSession) -> Array:
        inputs = [self.token, *(self.presents if self.advance() else self.dense_cache)]
        names = [model_input.name for model_input in session.get_inputs()]
        logits, *self.presents = session.run(None, dict(zip(names, inputs, strict=True)))
        return np.asarray(logits)


def create_cache_reader(cache: Array, threads: int) -> Step:
    """Returns a step that sums the rows of `cache`, which is bound by memory bandwidth."""
    program = kiln.Program()
    rows = cache.reshape(-1, CAPACITY * HEAD_SIZE)
    program.output("sums", kiln.ops.reduce_sum(program.input("rows", "float32", rows.shape), [1]))
    return partial(program.compile(threads=threads), rows)


def print_decoder(directory: Path, arguments: argparse.Namespace) -> None:
    path = save_long_decoder(directory)
    executable = kiln.load(path).compile(threads=arguments.threads, picklable=False)
    session = create_session(path, arguments.threads)
    cache = make_random_array(CACHE_COUNT, 1, HEAD_COUNT, CAPACITY, HEAD_SIZE)
    steps = [partial(Decoder(cache.copy(), n).run_kiln, executable) for n in PAST_LENGTHS]
    peer_steps = [partial(Decoder(cache, n).run_session, session) for n in PAST_LENGTHS]
    for step, peer_step in 2 * list(zip(steps, peer_steps, strict=True)):
        require_close(step(), peer_step())

    # Tokens run between reads, so that a read also finds the cache evicted by the weights.
    read_cache = create_cache_reader(cache, arguments.threads)
    *times, read_seconds = time_steps([*steps, read_cache], arguments.rounds)
    print(
        f"\n{NEXT_TOKEN.name}. One read of the cache's {cache.nbytes / 1e6:.0f} MB takes ", end=""
    )
    print(f"{1e3 * read_seconds:.2f} ms, and the target is at most 1.3 reads.")
    lengths = [f"{length:,} past tokens, ms" for length in PAST_LENGTHS]
    print_table_header("engine", *lengths, "difference, in reads")
    for name, (short, long) in (
        ("Kiln", times),
        ("ONNX Runtime", time_steps(peer_steps, arguments.rounds)),
    ):
        reads = (long - short) / read_seconds
        print_table_row(name, f"{1e3 * short:.2f}", f"{1e3 * long:.2f}", f"{reads:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser("./dev state", description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=101)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print_updates(Path(directory), arguments)
        try:
            print_decoder(Path(directory), arguments)
        except ModelNotFoundError as reason:
            print(f"{NEXT_TOKEN.name} was skipped: {reason}.")


if __name__ == "__main__":
    main()
