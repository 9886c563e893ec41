"""Architectures of timm and transformers with seeded weights, which `./dev bench drawn` samples."""

import random
from collections.abc import Iterator

import timm
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

MAX_IMAGE_OPERATIONS = 1e10
MAX_IMAGE_PARAMETERS = 4e7
MAX_ATTEMPTS_PER_FAMILY = 8

TEXT_ARCHITECTURES = [
    "albert",
    "bert",
    "convbert",
    "deberta-v2",
    "distilbert",
    "electra",
    "ernie",
    "gemma",
    "gpt2",
    "gpt_neox",
    "llama",
    "mistral",
    "mobilebert",
    "modernbert",
    "mpnet",
    "olmo",
    "opt",
    "phi",
    "qwen2",
    "qwen3",
    "roberta",
    "roformer",
]
TEXT_WIDTHS = (256, 384, 512, 768)
TEXT_LENGTHS = (32, 64, 128, 256, 512)
LAYER_COUNT, HEAD_SIZE, VOCABULARY_SIZE = 4, 64, 30522


def find_input_shape(name: str) -> tuple[int, ...] | None:
    """Returns the shape of an image for timm's model `name`, or None if the model is too large."""
    try:
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            model = timm.create_model(name).eval()
            shape = tuple(model.pretrained_cfg["input_size"])
            if sum(x.numel() for x in model.parameters()) > MAX_IMAGE_PARAMETERS:
                return None
            model(torch.empty(1, *shape))
    except (RuntimeError, NotImplementedError):  # It reads the values of a tensor.
        return None
    return shape if counter.get_total_flops() <= MAX_IMAGE_OPERATIONS else None


def draw_image_models(generator: random.Random) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yields one model of each family, so that families with many variants do not dominate."""
    families = timm.list_modules()
    for family in generator.sample(families, len(families)):
        names = timm.list_models(module=family, exclude_filters="test_*")
        for name in generator.sample(names, min(len(names), MAX_ATTEMPTS_PER_FAMILY)):
            if shape := find_input_shape(name):
                yield name, shape
                break


def draw_text_models(generator: random.Random) -> Iterator[tuple[str, tuple[int, ...]]]:
    for architecture in generator.sample(TEXT_ARCHITECTURES, len(TEXT_ARCHITECTURES)):
        width, length = generator.choice(TEXT_WIDTHS), generator.choice(TEXT_LENGTHS)
        yield f"{architecture} {width}x{length}", (length,)


def create_image_model(name: str) -> torch.nn.Module:
    """Gives the normalisations the kind of values that training leaves.

    Initialisation makes some scales 0, and leaves statistics with which activations vanish.
    """
    model = timm.create_model(name).double()
    for parameter_name, x in model.named_parameters():
        if x.ndim == 1 and parameter_name.endswith("bias"):
            x.data += 0.02 * torch.randn_like(x)
        elif x.abs().max() < 1e-3:
            x.data += 0.1 * torch.randn_like(x)
    model.eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.train().momentum = 1.0
            if layer.weight is not None:
                layer.weight.data /= 2
    with torch.no_grad():
        images = torch.randn(4, *model.pretrained_cfg["input_size"], dtype=torch.float64)
        model(images * torch.rand(4, 1, 1, 1).add(0.2) + torch.randn(4, images.shape[1], 1, 1))
    return model


def create_text_model(architecture: str, width: int) -> torch.nn.Module:
    config = transformers.AutoConfig.for_model(architecture)
    head_count = width // HEAD_SIZE
    sizes = {
        "num_hidden_layers": LAYER_COUNT,
        "vocab_size": VOCABULARY_SIZE,
        "pad_token_id": 0,
        "use_cache": False,
        "head_dim": HEAD_SIZE,
        "num_attention_heads": head_count,
        "num_key_value_heads": head_count // 2,
        **dict.fromkeys(("hidden_size", "word_embed_proj_dim"), width),
        **dict.fromkeys(("intermediate_size", "hidden_dim", "ffn_dim"), 4 * width),
    }
    options = {key: value for key, value in sizes.items() if hasattr(config, key)}
    return transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(architecture, **options)
    )
