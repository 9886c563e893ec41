"""PaddleOCR's published graphs at several sizes, against Paddle's own outputs."""

from functools import partial

import numpy as np
from paddle import inference

from bench import ModelNotFoundError, compute_relative_error
from bench.paddle_files import GRAPH_FILE, WEIGHTS_FILE
from bench.zoo import DETECTOR, RECOGNISER, SLANET, make_images
from tests.conformance.command import TARGETS, check_errors, run_each_size

# The batch, height and width of each input.
SIZES = {
    DETECTOR: ((1, 640, 640), (2, 96, 160), (1, 32, 32), (1, 480, 224)),
    RECOGNISER: ((1, 48, 320), (3, 48, 171), (2, 48, 16), (1, 48, 1000)),
    SLANET: ((1, 488, 488), (2, 200, 131), (3, 64, 97)),
}


def run_paddle(graph_path, inputs):
    weights_path = graph_path.with_name(WEIGHTS_FILE)
    config = inference.Config(str(graph_path), str(weights_path) if weights_path.exists() else "")
    config.disable_glog_info()
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    for name, value in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(value)
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]


def check_graph(graph_path, input_sets, targets):
    expected, errors = [run_paddle(graph_path, inputs) for inputs in input_sets], []
    for target in targets:
        for outputs, expected_outputs in zip(
            run_each_size(graph_path, input_sets, target), expected, strict=True
        ):
            errors += [
                compute_relative_error(*pair)
                for pair in zip(outputs, expected_outputs, strict=True)
            ]
    return check_errors(errors)


def check_ocr_model(model, published_directory):
    input_sets = [
        {"x": make_images(batch, (3, height, width))} for batch, height, width in SIZES[model]
    ]
    return check_graph(model.get_directory(published_directory) / GRAPH_FILE, input_sets, TARGETS)


def check_ifelse(published_directory):
    if not published_directory or not (published_directory / "ifelse").exists():
        raise ModelNotFoundError(f"--models ({published_directory}) does not contain ifelse")
    input_sets = [{"0": np.array(choice), "1": np.array(-7)} for choice in (1, 2)]
    return check_graph(published_directory / "ifelse" / "model.json", input_sets, TARGETS[:1])


def list_checks(published_directory):
    for model in SIZES:
        yield f"published {model.name}", partial(check_ocr_model, model, published_directory)
    yield "published ifelse", partial(check_ifelse, published_directory)
