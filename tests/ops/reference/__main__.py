"""Rewrites the cases that tests/ops/reference.c replays, for `./dev cases`."""

from pathlib import Path

import numpy as np

from . import detection, elementwise, layers, movement, quantization, reductions
from .cases import write_cases

GENERATORS = {
    "unary": elementwise.list_unary_cases,
    "casts": elementwise.list_cast_cases,
    "binary": elementwise.list_binary_cases,
    "constants": elementwise.list_constant_cases,
    "reductions": reductions.list_reduction_cases,
    "ordering": reductions.list_ordering_cases,
    "normalisation": reductions.list_normalisation_cases,
    "shapes": movement.list_shape_cases,
    "slicing": movement.list_slice_cases,
    "indexing": movement.list_indexing_cases,
    "products": layers.list_product_cases,
    "convolutions": layers.list_convolution_cases,
    "pooling": layers.list_pooling_cases,
    "resizing": layers.list_resize_cases,
    "detection": detection.list_detection_cases,
    "quantization": quantization.list_quantization_cases,
}
"""By the name of the .jsonl file."""

with np.errstate(all="ignore"):
    for name, list_cases in GENERATORS.items():
        write_cases(Path(__file__).with_name(f"{name}.jsonl"), list_cases())
