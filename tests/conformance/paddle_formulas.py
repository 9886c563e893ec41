"""PaddleX's published formula recognisers with seeded weights, against Paddle's own outputs.

Each graph is edited to decode a few tokens greedily, and to return the last step's scores too.
"""

import copy
import json
from functools import partial

from bench import ModelNotFoundError
from bench.paddle_files import GRAPH_FILE, walk_ops
from bench.zoo import Model, make_images
from tests.conformance.cases import compute_error
from tests.conformance.command import check_errors, run_model
from tests.conformance.paddle_layout import write_seeded_weights
from tests.conformance.published import run_paddle

STEP_COUNT = 6
MIN_VOCABULARY_SIZE = 8000
# The batch size and image shape of each run.
INPUT_SHAPES = {
    "LaTeX_OCR_rec": [(2, (1, 64, 160)), (1, (1, 32, 96))],
    "PP-FormulaNet-L": [(2, (1, 768, 768))],
}


def find_attribute(op, name):
    return next(attribute["AT"] for attribute in op["A"] if attribute["N"] == name)


def limit_step_count(ops):
    """The limit is the last constant ahead of the loop, and the last one of its body."""
    loop = next(op for op in ops if op["#"].endswith(".while"))
    for block_ops in ops[: ops.index(loop)], list(walk_ops(loop)):
        limit = [op for op in block_ops if op["#"] == "1.assign_value_"][-1]
        find_attribute(limit, "values")["D"][0]["D"] = float(STEP_COUNT)


def replace_sampling_with_argmax(program):
    """The sample count of `multinomial` is 1, which is also the axis of the vocabulary."""
    for op in walk_ops(program):
        if op["#"] == "1.multinomial":
            op["#"] = "1.argmax"
            op["A"] = [
                {"N": "keepdims", "AT": {"#": "0.a_bool", "D": True}},
                {"N": "flatten", "AT": {"#": "0.a_bool", "D": False}},
                {"N": "dtype", "AT": {"#": "1.a_dtype", "D": "int64"}},
            ]


def fetch_scores(ops):
    """Appends a fetch op for each result of the loop that has a score for every token."""
    loop = next(op for op in ops if op["#"].endswith(".while"))
    next_id = ops[-1]["O"][0]["%"] + 1
    scores = [x for x in loop["O"] if max(x["TT"]["D"][1], default=0) >= MIN_VOCABULARY_SIZE]
    assert scores
    for column, result in enumerate(scores, 1):
        fetch = copy.deepcopy(ops[-1])
        find_attribute(fetch, "name")["D"] = f"fetch_name_{column}"
        find_attribute(fetch, "col")["D"] = column
        fetch["I"], fetch["O"] = [{"%": result["%"]}], [{**result, "%": next_id + column}]
        ops.append(fetch)


def save_seeded_model(name, directory, published_directory):
    if not published_directory or not (published_directory / name / GRAPH_FILE).exists():
        raise ModelNotFoundError(f"--models ({published_directory}) does not contain {name}")
    graph = json.loads((published_directory / name / GRAPH_FILE).read_text())
    ops = graph["program"]["regions"][0]["blocks"][0]["ops"]
    limit_step_count(ops)
    replace_sampling_with_argmax(graph["program"])
    fetch_scores(ops)
    (directory / GRAPH_FILE).write_text(json.dumps(graph))
    write_seeded_weights(directory)


def check_formula_model(name, published_directory):
    model = Model(name.lower(), partial(save_seeded_model, name))
    directory = model.get_directory(published_directory)
    errors = []
    for batch_size, shape in INPUT_SHAPES[name]:
        inputs = {"x": make_images(batch_size, shape)}
        expected_outputs = run_paddle(directory / GRAPH_FILE, inputs)
        assert expected_outputs[0].shape[1] >= STEP_COUNT
        outputs, _ = run_model(directory, inputs)
        errors += [compute_error(*pair) for pair in zip(outputs, expected_outputs, strict=True)]
    return check_errors(errors)


def list_checks(published_directory):
    for name in INPUT_SHAPES:
        yield f"published {name}", partial(check_formula_model, name, published_directory)
