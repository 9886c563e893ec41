"""The suite of models that a seed draws from `bench.architectures`."""

import random
from itertools import islice

from bench.exports import define_exported_model, make_tokens
from bench.zoo import Model, make_images

IMAGE_MODEL_COUNT, TEXT_MODEL_COUNT = 8, 4


def draw_models(seed: int) -> list[Model]:
    from bench.architectures import draw_image_models, draw_text_models

    images = islice(draw_image_models(random.Random(seed)), IMAGE_MODEL_COUNT)
    texts = islice(draw_text_models(random.Random(seed)), TEXT_MODEL_COUNT)
    return [
        define_exported_model(name, f"drawn {name}", shape, make_input)
        for models, make_input in ((images, make_images), (texts, make_tokens))
        for name, shape in models
    ]
