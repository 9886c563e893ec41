"""Whole image classifiers, against Paddle's own outputs."""

from functools import partial

import numpy as np
from skimage import data, transform

import kiln
from bench import compute_relative_error
from bench.engines import load_paddle_reference
from bench.zoo import CLASSIFIERS, MIN_SENSITIVITY, RESNET18, compute_sensitivity, make_images
from tests.conformance.command import TARGETS, TOLERANCE, run_single_input

CAT_CLASSES = range(281, 286)  # In ImageNet.


def check_classifier(model, published_directory):
    directory = model.get_directory(published_directory)
    reference, errors = load_paddle_reference(directory), []
    batch_of_1, batch_of_5 = make_images(1, seed=2), make_images(5)
    for target in TARGETS:
        errors.append(
            compute_relative_error(
                run_single_input(directory, batch_of_1, target)[0], reference(batch_of_1)
            )
        )
        outputs, compiled_count = run_single_input(directory, batch_of_5, target)
        errors.append(compute_relative_error(outputs, reference(batch_of_5)))
        assert compiled_count == 0, f"the second batch size compiled {compiled_count} kernels"
    assert np.max(errors) <= TOLERANCE, errors
    assert compute_sensitivity(outputs) >= MIN_SENSITIVITY, (
        f"sensitivity {compute_sensitivity(outputs)} is below {MIN_SENSITIVITY}"
    )

    # One context must also run both batch sizes.
    executable = kiln.load(directory).compile(threads=2)
    for x in (batch_of_1, batch_of_5, batch_of_1):
        assert compute_relative_error(executable(x), reference(x)) <= TOLERANCE
    assert executable.info.compiled == 0
    return f"error {max(errors):.1e}; sensitivity {compute_sensitivity(outputs):.2f}"


def check_cat_photograph(published_directory):
    """The photograph is scikit-image's "chelsea", by Stefan van der Walt (CC0)."""
    photo = transform.resize(data.chelsea()[:, 75:375], (224, 224))
    x = ((photo - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]
    x = np.ascontiguousarray(x, np.float32)
    directory = RESNET18.get_directory(published_directory)
    scores, _ = run_single_input(directory, x)
    error = compute_relative_error(scores, load_paddle_reference(directory)(x))
    assert error <= TOLERANCE, error
    assert scores.argmax() in CAT_CLASSES, scores.argmax()
    return f"class {scores.argmax()}, error {error:.1e}"


def list_checks(published_directory):
    for model in CLASSIFIERS:
        yield (
            f"{model.name} at batch 1 and 5",
            partial(check_classifier, model, published_directory),
        )
    yield "ResNet-18 on a photograph", partial(check_cat_photograph, published_directory)
