"""The PyTorch modules that the ONNX models are exported from."""

from collections.abc import Sequence

import timm
import torch
import transformers

from bench.architectures import create_image_model, create_text_model
from bench.detector import Detector

CACHE_SUFFIX, SEEDED_PREFIX, DRAWN_PREFIX = " with a cache", "seeded ", "drawn "


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module, **options: object) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs, **self.options)[0]


class NextToken(FirstOutput):
    """Maps tokens and each layer's cached keys and values to logits and the extended cache."""

    def __init__(self, model: torch.nn.Module, names: Sequence[str] = ("input_ids",)) -> None:
        """`names` are the parameters of `model` for the inputs that precede the cache."""
        super().__init__(model)
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        past = inputs[len(self.names) :]
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        arguments = dict(zip(self.names, inputs, strict=False))
        logits = self.model(**arguments, past_key_values=cache, use_cache=True)[0]
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def create_drawn_module(name: str) -> torch.nn.Module:
    """`name` is one of timm's, or an architecture of transformers followed by WIDTHxLENGTH."""
    torch.manual_seed(0)
    architecture, _, sizes = name.partition(" ")
    if not sizes:
        return create_image_model(architecture)
    return FirstOutput(create_text_model(architecture, int(sizes.partition("x")[0])))


def create_module(name: str) -> torch.nn.Module:
    causal_model_class = transformers.AutoModelForCausalLM
    if name.startswith(DRAWN_PREFIX):
        return create_drawn_module(name.removeprefix(DRAWN_PREFIX))
    if name.startswith(SEEDED_PREFIX):
        torch.manual_seed(0)
        architecture = name.removeprefix(SEEDED_PREFIX)
        return Detector() if architecture == "detector" else timm.create_model(architecture)
    if name.startswith("timm/"):
        return timm.create_model(name.removeprefix("timm/"), pretrained=True)
    if name.endswith(CACHE_SUFFIX):
        return NextToken(causal_model_class.from_pretrained(name.removesuffix(CACHE_SUFFIX)))
    if "gpt" in name or "SmolLM" in name:
        return FirstOutput(causal_model_class.from_pretrained(name), use_cache=False)
    if "vit" in name:
        return FirstOutput(transformers.AutoModelForImageClassification.from_pretrained(name))
    model = transformers.AutoModel.from_pretrained(name)
    return FirstOutput(model.encoder if "whisper" in name else model)


def load_pretrained(name: str) -> torch.nn.Module:
    """`name` is the model's name on the Hugging Face hub, or in timm."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return create_module(name).float().eval()
