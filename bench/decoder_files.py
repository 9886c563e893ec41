"""SmolLM2 as ONNX files whose inputs and outputs are named as Optimum names them."""

import subprocess
import sys
import tempfile
from pathlib import Path

from bench import fetch_published_file
from bench.engines import ONNX_FILE
from bench.zoo import Model

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYER_COUNT, CACHE_HEAD_COUNT, HEAD_SIZE = 30, 3, 64
VOCABULARY_SIZE = 49152
TOKEN_INPUT_NAMES = ("input_ids", "attention_mask", "position_ids")
PAST_NAMES, PRESENT_NAMES = (
    [f"{prefix}.{layer}.{kind}" for layer in range(LAYER_COUNT) for kind in ("key", "value")]
    for prefix in ("past_key_values", "present")
)


def fetch_checkpoint() -> Path:
    """Returns the directory that has the weights, the configuration and the tokenizer."""
    for name in (
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ):
        fetch_published_file(REPOSITORY, name)
    return fetch_published_file(REPOSITORY, "model.safetensors").parent


def export_decoder(directory: Path, _published_directory: Path | None) -> None:
    """Saves the f32 model, with dynamic batch, token and cache axes."""
    import torch

    from bench.pretrained import NextToken, load_pretrained

    model = load_pretrained(str(fetch_checkpoint())).model
    # Optimum's files hold the output projection as a constant of its own, which gets quantised.
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    batch, token_count, past_length = 2, 5, 7
    inputs = (
        *(
            torch.ones(batch, length, dtype=torch.int64)
            for length in (token_count, past_length + token_count, token_count)
        ),
        *(torch.zeros(batch, CACHE_HEAD_COUNT, past_length, HEAD_SIZE) for _ in PAST_NAMES),
    )
    tokens = {0: "batch_size", 1: "sequence_length"}
    mask = {0: "batch_size", 1: "total_sequence_length"}
    past = {0: "batch_size", 2: "past_sequence_length"}
    torch.onnx.export(
        NextToken(model, TOKEN_INPUT_NAMES).eval(),
        inputs,
        directory / ONNX_FILE,
        input_names=[*TOKEN_INPUT_NAMES, *PAST_NAMES],
        output_names=["logits", *PRESENT_NAMES],
        dynamic_shapes=((tokens, mask, tokens, *[past] * len(PAST_NAMES)),),
        verbose=False,
    )


def build_int4_decoder(directory: Path, _published_directory: Path | None) -> None:
    """Runs ONNX Runtime GenAI's model builder, with its defaults for int4 on the CPU."""
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu"]
    with tempfile.TemporaryDirectory() as cache_directory:
        paths = ["-i", str(fetch_checkpoint()), "-o", str(directory), "-c", cache_directory]
        run = subprocess.run([*builder, *paths], capture_output=True, text=True, check=False)
    if run.returncode:
        raise RuntimeError(f"the model builder exited with code {run.returncode}:\n{run.stderr}")


F32_DECODER = Model("SmolLM2 with a cache", export_decoder)
INT4_DECODER = Model("SmolLM2 int4", build_int4_decoder)
