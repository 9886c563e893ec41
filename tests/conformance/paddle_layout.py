"""PaddleX's published PP-DocLayoutV3 graph with seeded weights, against Paddle's own outputs."""

import shutil
from functools import partial

import numpy as np

from bench import ModelNotFoundError
from bench.paddle_files import GRAPH_FILE, WEIGHTS_FILE, read_parameters, write_weights
from bench.zoo import Model, make_images, make_parameter_value
from tests.conformance.cases import compute_error
from tests.conformance.command import TOLERANCE, check_errors, run_model
from tests.conformance.published import run_paddle

NAME = "PP-DocLayoutV3"
GAIN = 0.8


def write_seeded_weights(directory):
    random = np.random.default_rng(0)
    parameters = read_parameters(directory / GRAPH_FILE)
    values = [make_parameter_value(each, GAIN, random) for each in parameters]
    write_weights(directory / WEIGHTS_FILE, values)


def save_seeded_model(directory, published_directory):
    if not published_directory or not (published_directory / NAME).exists():
        raise ModelNotFoundError(f"--models ({published_directory}) does not contain {NAME}")
    shutil.copyfile(published_directory / NAME / GRAPH_FILE, directory / GRAPH_FILE)
    write_seeded_weights(directory)


def check_layout_model(published_directory):
    """A detection is a class, a score, four coordinates and an index in reading order."""
    directory = Model("pp-doclayout-v3", save_seeded_model).get_directory(published_directory)
    inputs = {
        "im_shape": np.float32([[800, 800]] * 2),
        "image": make_images(2, (3, 800, 800)),
        "scale_factor": np.float32([[0.5, 0.8], [1, 1.25]]),
    }
    expected_detections, expected_counts, expected_masks = run_paddle(
        directory / GRAPH_FILE, inputs
    )
    (detections, counts, masks), _ = run_model(directory, inputs)
    np.testing.assert_array_equal(counts, expected_counts, strict=True)
    # The masks are thresholded, so rounding may change a pixel. Most are 1 with these weights.
    zero_count = np.count_nonzero(expected_masks == 0)
    assert masks.shape == expected_masks.shape
    assert np.count_nonzero(masks != expected_masks) < TOLERANCE * zero_count
    columns = zip(detections.T, expected_detections.T, strict=True)
    return check_errors([compute_error(*pair) for pair in columns])


def list_checks(published_directory):
    yield f"published {NAME}", partial(check_layout_model, published_directory)
