"""Continues a text greedily with a language model's ONNX file. README.md says where to get one."""

import argparse
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
from tokenizers import Tokenizer

import kiln


def generate_tokens(model: kiln.Program, prompt: list[int], count: int) -> Iterator[int]:
    """Yields the `count` token ids that most probably follow `prompt`."""
    caches = {}  # By the part of a name that follows "past_key_values." and "present.".
    for name, past in model.inputs.items():
        if name.startswith("past_key_values."):
            _, head_count, _, width = past.shape
            if isinstance(head_count, kiln.Dim) or isinstance(width, kiln.Dim):
                raise TypeError(f"{name} is {past.shape}, but its heads and width must be fixed")
            shape = (1, head_count, len(prompt) + count, width)
            caches[name.removeprefix("past_key_values.")] = np.zeros(shape, past.dtype)
    executable = model.compile()

    tokens, start = prompt, 0
    for _ in range(count):
        end = start + len(tokens)
        inputs = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
            **{f"past_key_values.{name}": cache[:, :, :start] for name, cache in caches.items()},
        }
        # Slices of one array, so that a run writes only the new tokens' keys and values.
        presents = {f"present.{name}": cache[:, :, :end] for name, cache in caches.items()}
        outputs = executable(
            *(inputs[name] for name in executable.input_names),
            out=tuple(presents.get(name) for name in executable.output_names),
        )
        logits = outputs[executable.output_names.index("logits")]
        tokens, start = [int(logits[0, -1].argmax())], end
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX file, or its directory")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("text")
    parser.add_argument("--count", type=int, default=32, help="the maximum number of new tokens")
    parser.add_argument("--stop", type=int, metavar="ID", help="the token id that ends the text")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(options.tokenizer)
    prompt = tokenizer.encode(options.text).ids
    if not prompt:
        parser.error(f"text is {options.text!r}, but must have at least one token")
    tokens = generate_tokens(kiln.load(options.model), prompt, options.count)
    print(tokenizer.decode([*prompt, *takewhile(lambda token: token != options.stop, tokens)]))


if __name__ == "__main__":
    main()
