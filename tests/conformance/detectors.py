"""Whole detectors: PP-DocLayout-S against Paddle, and torchvision's R-CNNs against ONNX Runtime."""

import tempfile
import textwrap
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench import ModelNotFoundError
from bench.engines import create_session
from bench.paddle_files import GRAPH_FILE
from bench.photographs import IMAGENET_DEVIATION, IMAGENET_MEAN, read_photograph
from tests.conformance.cases import compute_error
from tests.conformance.command import TARGETS, check_errors, run_each_size
from tests.conformance.published import run_paddle

LAYOUT_MODEL, LAYOUT_INPUT_SIZE = "PP-DocLayout-S", 480
TEXT = (
    "A compiler for tensor programs fuses adjacent operations, so that intermediate values stay in "
    "registers. Each kernel is compiled once, and is then found in a cache. The sizes of the "
    "inputs may change between calls, because they are arguments of the kernels and not constants. "
)


def render_page(has_table):
    """Returns a page with a title, two headings, paragraphs, a photograph and perhaps a table."""
    page = Image.new("RGB", (850, 1100), "white")
    draw = ImageDraw.Draw(page)

    def draw_text(x, y, text, size=15):
        draw.multiline_text((x, y), text, "black", ImageFont.load_default(size), spacing=6)

    draw_text(170, 60, "Compiling Tensor Programs on Demand", 30)
    for y, heading in (140, "1. Introduction"), (620, "2. Measurements"):
        draw_text(80, y, heading, 21)
        draw_text(80, y + 40, textwrap.fill(TEXT * 2, 100))
    photograph = read_photograph("coffee.png", (220, 400)).transpose(1, 2, 0)
    pixels = (photograph * IMAGENET_DEVIATION + IMAGENET_MEAN) * 255
    page.paste(Image.fromarray(pixels.round().astype(np.uint8)), (225, 335))
    draw_text(300, 570, "Figure 1. A cup of coffee on a table.")
    for row, column in np.ndindex(6 * has_table, 4):
        x, y = 105 + 160 * column, 830 + 32 * row
        draw.rectangle((x, y, x + 160, y + 32), outline="black")
        draw_text(x + 40, y + 8, f"{row * 17.3 + column:.1f} ms" if row else f"Model {column}")
    return page


def make_layout_inputs(pages):
    resized = np.stack([page.resize((LAYOUT_INPUT_SIZE,) * 2) for page in pages]) / 255
    image = ((resized - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(0, 3, 1, 2)
    scales = [[LAYOUT_INPUT_SIZE / page.height, LAYOUT_INPUT_SIZE / page.width] for page in pages]
    return {"image": np.ascontiguousarray(image, np.float32), "scale_factor": np.float32(scales)}


def check_layout_model(published_directory):
    if not published_directory or not (published_directory / LAYOUT_MODEL).exists():
        raise ModelNotFoundError(
            f"--models ({published_directory}) does not contain {LAYOUT_MODEL}"
        )
    graph_path, errors = published_directory / LAYOUT_MODEL / GRAPH_FILE, []
    pages, blank_page = [render_page(True), render_page(False)], Image.new("RGB", (99, 99), "white")
    input_sets = [
        make_layout_inputs(batch) for batch in (pages[:1], [blank_page], [*pages, blank_page])
    ]
    expected = [run_paddle(graph_path, inputs) for inputs in input_sets]
    counts = [each[1].tolist() for each in expected]
    assert counts[0][0] >= 5, f"Paddle's box counts are {counts}"
    for target in TARGETS:
        for (rows, row_counts), (expected_rows, expected_counts) in zip(
            run_each_size(graph_path, input_sets, target), expected, strict=True
        ):
            errors.append(compute_error(row_counts, expected_counts))
            errors += [compute_error(*pair) for pair in zip(rows.T, expected_rows.T, strict=True)]
    return f"{check_errors(errors)}; box counts {counts}"


def export_seeded_detector(architecture, image, path):
    """The layers are rescaled on `image`, so that the scores are neither saturated nor tied."""
    import torch
    from torchvision.models import detection

    torch.manual_seed(0)
    model = getattr(detection, architecture)(
        weights=None,
        weights_backbone=None,
        num_classes=5,
        min_size=160,
        max_size=256,
        rpn_post_nms_top_n_test=40,
        box_detections_per_img=12,
        box_score_thresh=0.3,
    ).eval()

    def normalize_layer(layer, _inputs, output):
        if not hasattr(layer, "is_normalized"):
            layer.is_normalized = True
            layer.weight /= output.std()
            return layer.forward(*_inputs)
        return output

    layers = [m for m in model.modules() if isinstance(m, torch.nn.Conv2d | torch.nn.Linear)]
    hooks = [layer.register_forward_hook(normalize_layer) for layer in layers]
    images = [torch.from_numpy(image)]
    with torch.no_grad():
        model(images)
    for hook in hooks:
        hook.remove()
    torch.onnx.export(
        model, (images,), path, input_names=["x"], dynamic_axes={"x": [1, 2]}, dynamo=False
    )


def check_torchvision_detector(architecture):
    images = [
        read_photograph(name, size) / 5 + 0.5
        for name, size in (("astronaut.png", (150, 200)), ("coffee.png", (211, 130)))
    ]
    input_sets, errors = [{"x": image} for image in images], []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        export_seeded_detector(architecture, images[0], path)
        session = create_session(path, 2)
        expected = [session.run(None, inputs) for inputs in input_sets]
        counts = [len(outputs[0]) for outputs in expected]
        assert min(counts) > 0, f"ONNX Runtime's box counts are {counts}"
        for outputs, expected_outputs in zip(
            run_each_size(path, input_sets, TARGETS[0]), expected, strict=True
        ):
            errors += [compute_error(*pair) for pair in zip(outputs, expected_outputs, strict=True)]
    return f"{check_errors(errors)}; box counts {counts}"


def list_checks(published_directory):
    yield f"detector {LAYOUT_MODEL}", partial(check_layout_model, published_directory)
    for architecture in ("fasterrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn"):
        yield f"detector {architecture}", partial(check_torchvision_detector, architecture)
