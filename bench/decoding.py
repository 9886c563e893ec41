"""The inputs of the decoder's rows: English text, and the f32 model's cache for that text."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import Array
from bench.decoder_files import (
    CACHE_HEAD_COUNT,
    F32_DECODER,
    HEAD_SIZE,
    PAST_NAMES,
    PRESENT_NAMES,
    TOKEN_INPUT_NAMES,
    fetch_checkpoint,
)
from bench.engines import ONNX_FILE, Runner, create_session
from bench.zoo import Model

STEP_COUNT = 8
"""A timed decoder cycles through this many lengths, so that every run has a new one."""
MAX_PAST_LENGTH = 2048
CONTEXT_FILE = "context.npz"

Step = Callable[[], Array]


def get_cache_shape(length: int) -> tuple[int, ...]:
    return 1, CACHE_HEAD_COUNT, length, HEAD_SIZE


def make_token_inputs(tokens: Array, start: int, end: int) -> dict[str, Array]:
    """Returns the inputs other than the cache for running `tokens[start:end]`."""
    arrays = tokens[start:end], np.ones(end, np.int64), np.arange(start, end)
    return {name: x[None] for name, x in zip(TOKEN_INPUT_NAMES, arrays, strict=True)}


def run_f32_decoder(tokens: Array, past: Sequence[Array], names: list[str]) -> list[Array]:
    """Runs the `tokens` that follow `past`, and returns the outputs `names`."""
    inputs = make_token_inputs(tokens, past[0].shape[2], len(tokens))
    session = create_session(F32_DECODER.get_directory(None) / ONNX_FILE, threads=2)
    return list(session.run(names, inputs | dict(zip(PAST_NAMES, past, strict=True))))


def save_context(directory: Path, _published_directory: Path | None) -> None:
    """The text is a section of Python's language reference."""
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(fetch_checkpoint() / "tokenizer.json"))
    tokens = np.array(tokenizer.encode(" ".join(topics["specialnames"].split())).ids)
    empty_cache = [np.zeros(get_cache_shape(0), np.float32) for _ in PAST_NAMES]
    cache = run_f32_decoder(tokens[:MAX_PAST_LENGTH], empty_cache, PRESENT_NAMES)
    arrays = dict(zip(PAST_NAMES, cache, strict=True), tokens=tokens)
    np.savez(directory / CONTEXT_FILE, allow_pickle=False, **arrays)


CONTEXT = Model("SmolLM2 context", save_context)


@dataclass(frozen=True)
class Decoding:
    """Runs of `token_count` tokens, the first of which follows `past_length` tokens."""

    past_length: int
    token_count: int

    @property
    def lengths(self) -> range:
        """The length of the cache before each step. A prompt has one step."""
        step_count = STEP_COUNT if self.past_length else 1
        end = self.past_length + step_count * self.token_count
        return range(self.past_length, end, self.token_count)

    @property
    def capacity(self) -> int:
        return self.lengths.stop

    def read_context(self, name: str) -> Array:
        with np.load(CONTEXT.get_directory(None) / CONTEXT_FILE) as context:
            return np.asarray(context[name])

    def read_tokens(self) -> Array:
        return self.read_context("tokens")[: self.capacity]

    def read_past(self, name: str) -> Array:
        return self.read_context(name)[:, :, : self.past_length].copy()

    def create_cache(self, name: str) -> Array:
        """Returns the past of the input `name`, in a buffer of `capacity` tokens."""
        cache = np.zeros(get_cache_shape(self.capacity), np.float32)
        cache[:, :, : self.past_length] = self.read_past(name)
        return cache

    def make_step_inputs(self, length: int) -> dict[str, Array]:
        return make_token_inputs(self.read_tokens(), length, length + self.token_count)

    def compute_expected_logits(self) -> Array:
        """Returns the f32 model's logits for the last step."""
        past = [self.read_past(name) for name in PAST_NAMES]
        return run_f32_decoder(self.read_tokens(), past, ["logits"])[0][:, -self.token_count :]


def cycle_steps(steps: Sequence[Step]) -> Runner:
    """Returns a function that runs the next of `steps` in a cycle, starting at the last.

    The others run first, so that the checked output depends on what they appended to the cache.
    """
    iterator = itertools.cycle(steps)
    for _ in steps[1:]:
        next(iterator)()
    return lambda: next(iterator)()
