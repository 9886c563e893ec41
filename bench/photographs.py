"""The photographs that scikit-image and scikit-learn ship, as inputs of ImageNet classifiers."""

from collections.abc import Sequence

import numpy as np

from bench import Array

CALIBRATION_NAMES = (
    "astronaut.png",
    "coffee.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "motorcycle_left.png",
    "rocket.jpg",
    "china.jpg",
    "flower.jpg",
)
TIMED_NAME = "chelsea.png"
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def read_photograph(name: str, size: Sequence[int]) -> Array:
    """Returns the central square, resized to `size` and normalised, with channels first."""
    import skimage  # type: ignore[import-not-found]
    from PIL import Image, ImageOps  # type: ignore[import-not-found]
    from sklearn.datasets import load_sample_image

    if name in ("china.jpg", "flower.jpg"):
        image = Image.fromarray(load_sample_image(name))
    else:
        image = Image.open(f"{skimage.data.data_dir}/{name}")
    pixels = np.asarray(ImageOps.fit(image.convert("RGB"), (size[1], size[0]))) / 255
    normalised = (pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.ascontiguousarray(normalised.transpose(2, 0, 1), np.float32)


def read_calibration_photographs(shape: tuple[int, ...]) -> list[Array]:
    """Returns batches of one image: each photograph and its mirror image."""
    images = [read_photograph(name, shape[1:])[None] for name in CALIBRATION_NAMES]
    return [*images, *(image[..., ::-1].copy() for image in images)]


def read_timed_photograph(batch: int, shape: tuple[int, ...]) -> Array:
    """Returns `batch` copies of a photograph that is not used for calibration."""
    return np.stack([read_photograph(TIMED_NAME, shape[1:])] * batch)
