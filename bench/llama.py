"""llama.cpp as a baseline for the decoder, on a GGUF file of the same checkpoint."""

import ctypes
import json
import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import Array
from bench.decoder_files import HEAD_SIZE, LAYER_COUNT, VOCABULARY_SIZE, fetch_checkpoint
from bench.decoding import Decoding, cycle_steps
from bench.engines import Engine, Runner
from bench.zoo import Model

GGUF_FILE = "model.gguf"
LLAMA_NAME = "llama.cpp"


def interleave_rotary_rows(weights: Array) -> Array:
    """llama.cpp rotates adjacent features of a head, and the checkpoint rotates its two halves."""
    halves = weights.reshape(-1, 2, HEAD_SIZE // 2, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def add_hyperparameters(writer: Any, config: dict[str, Any]) -> None:  # noqa: ANN401
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("none")  # The benchmark passes token ids.


def write_f32_gguf(path: Path) -> None:
    import gguf  # type: ignore[import-not-found]
    from safetensors.torch import load_file

    checkpoint = fetch_checkpoint()
    writer = gguf.GGUFWriter(path, "llama")
    add_hyperparameters(writer, json.loads((checkpoint / "config.json").read_text()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYER_COUNT)
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        weights = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_rotary_rows(weights)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def import_llama() -> Any:  # noqa: ANN401
    """Returns the bindings of the C API, with logging disabled."""
    import llama_cpp  # type: ignore[import-not-found]

    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    llama_cpp.llama_backend_init()
    return llama_cpp


def save_gguf(file_type: str, directory: Path, _published_directory: Path | None) -> None:
    """Quantises the embedding to `file_type` too, since the ONNX files have it at those bits."""
    llama = import_llama()
    parameters = llama.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{file_type}")
    parameters.pure = True
    with tempfile.TemporaryDirectory() as f32_directory:
        source = Path(f32_directory) / GGUF_FILE
        write_f32_gguf(source)
        target = directory / GGUF_FILE
        if status := llama.llama_model_quantize(bytes(source), bytes(target), parameters):
            raise RuntimeError(f"llama_model_quantize to {file_type} returned {status}")


def create_context(path: Path, capacity: int, uses_flash_attention: bool) -> Any:  # noqa: ANN401
    llama = import_llama()
    model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    if not model:
        raise RuntimeError(f"llama.cpp cannot load {path}")
    parameters = llama.llama_context_default_params()
    parameters.n_ctx = parameters.n_batch = capacity
    parameters.flash_attn_type = int(uses_flash_attention)
    return llama.llama_init_from_model(model, parameters)


def create_batch(tokens: Array, start: int, end: int, needs_all_logits: bool) -> Any:  # noqa: ANN401
    batch = import_llama().llama_batch_init(end - start, 0, 1)
    batch.n_tokens = end - start
    for i, position in enumerate(range(start, end)):
        batch.token[i], batch.pos[i] = int(tokens[position]), position
        batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
        batch.logits[i] = needs_all_logits or position == end - 1
    return batch


def decode_batch(llama: Any, context: object, batch: Any) -> None:  # noqa: ANN401
    """First removes from the cache the tokens at and after the positions of `batch`."""
    llama.llama_memory_seq_rm(llama.llama_get_memory(context), 0, batch.pos[0], -1)
    if status := llama.llama_decode(context, batch):
        raise RuntimeError(f"llama_decode returned {status}")


def fill_cache(context: object, tokens: Array, path: Path) -> None:
    """Loads the cache for `tokens` from `path`, or else computes it and saves it there."""
    llama, count = import_llama(), len(tokens)
    saved_tokens, saved_count = (ctypes.c_int32 * count)(), ctypes.c_size_t()
    arguments = context, bytes(path), 0, saved_tokens, count
    is_loaded = path.exists() and llama.llama_state_seq_load_file(*arguments, saved_count)
    if not is_loaded or list(saved_tokens) != tokens.tolist():
        decode_batch(llama, context, create_batch(tokens, 0, count, needs_all_logits=False))
        saved_tokens[:] = tokens.tolist()
        llama.llama_state_seq_save_file(*arguments)


def load_llama(
    path: Path, decoding: Decoding, uses_flash_attention: bool, _directory: Path, threads: int
) -> Runner:
    llama, tokens = import_llama(), decoding.read_tokens()
    context = create_context(path, decoding.capacity, uses_flash_attention)
    llama.llama_set_n_threads(context, threads, threads)
    if length := decoding.past_length:
        layout = "flash" if uses_flash_attention else "default"
        fill_cache(context, tokens[:length], path.with_name(f"cache-{length}-{layout}.bin"))

    def run_step(batch: object) -> Array:
        decode_batch(llama, context, batch)
        shape = 1, decoding.token_count, VOCABULARY_SIZE
        return np.ctypeslib.as_array(llama.llama_get_logits(context), shape)

    batches = (create_batch(tokens, n, n + decoding.token_count, True) for n in decoding.lengths)
    return cycle_steps([partial(run_step, batch) for batch in batches])


def define_llama_engines(file_type: str, decoding: Decoding) -> list[Engine]:
    """Returns llama.cpp without and with flash attention. Creates the GGUF file if needed."""
    model = Model(f"SmolLM2 {file_type}", partial(save_gguf, file_type))
    load = partial(load_llama, model.get_directory(None) / GGUF_FILE, decoding)
    return [
        Engine(LLAMA_NAME, partial(load, False), "llama_cpp"),
        Engine(LLAMA_NAME, partial(load, True), "llama_cpp", note=" (flash)"),
    ]
