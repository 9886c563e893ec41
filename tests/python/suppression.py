"""non_max_suppression against NumPy."""

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.ops.reference.cases import INF, NAN, sample_integers
from tests.ops.reference.detection import sample_boxes, suppress_boxes

TIED_SCORES = sample_integers((2, 3, 37), 0, 9).astype("f")
DISTINCT_SCORES = TIED_SCORES + np.arange(37, dtype="f") / 64
TIED_SCORES[0, 0, :3] = NAN, INF, -INF


def compile_suppression(threads=1, **attributes):
    p = kiln.Program()
    operands = [
        p.input("boxes", "f", ["a", "b", "c", "d"]),
        p.input("scores", "f", ["e", "f", "g"]),
    ]
    operands += [p.input(name, "f", []) for name in ("iou_threshold", "score_threshold", "sigma")]
    indices, scores = ops.non_max_suppression(*operands, **attributes)
    p.output("indices", indices)
    p.output("selected_scores", scores)
    return p.compile(threads=threads)


def make_operands(boxes, scores, thresholds):
    return [boxes, scores, *(np.array(each, "f") for each in thresholds)]


@pytest.mark.parametrize(
    ("box_shape", "scores", "thresholds", "attributes"),
    [
        ((2, 1), TIED_SCORES, (0.25, 1, 0), {}),
        ((1, 3), TIED_SCORES, (0.25, 1, 0), {"convention": "closed"}),
        ((2, 3), TIED_SCORES, (0.125, 0, 0), {"convention": "pixel", "max_count": 3}),
        ((1, 1), TIED_SCORES, (0.875, 0, 0), {"eta": 0.75, "max_candidates": 20}),
        ((2, 1), TIED_SCORES, (0.25, INF, 0), {}),
        ((2, 1), DISTINCT_SCORES, (0, 3, 0.125), {}),
        ((2, 1), DISTINCT_SCORES, (0, 5, 0), {"method": "matrix_linear"}),
        ((2, 1), DISTINCT_SCORES, (0, 5, 2), {"method": "matrix_gaussian"}),
    ],
)
def test_selections_match_numpy(box_shape, scores, thresholds, attributes):
    operands = make_operands(sample_boxes(*box_shape, 37), scores, thresholds)
    attributes = {"max_count": 50} | attributes
    with np.errstate(all="ignore"):
        expected = suppress_boxes(*operands, **attributes)
    indices, selected_scores = compile_suppression(**attributes)(*operands)
    np.testing.assert_array_equal(indices, expected[0], strict=True)
    np.testing.assert_allclose(selected_scores, expected[1], 1e-5, 1e-6, strict=True)


def test_unordered_corners_select_the_same_boxes_as_ordered_ones():
    boxes = sample_boxes(2, 1, 37)
    expected, _ = suppress_boxes(boxes, DISTINCT_SCORES, 0.25, 1, 0, max_count=50)
    boxes[:, :, ::2] = boxes[:, :, ::2][..., [2, 1, 0, 3]]
    boxes[:, :, ::3] = boxes[:, :, ::3][..., [0, 3, 2, 1]]
    executable = compile_suppression(max_count=50, convention="unordered")
    indices, _ = executable(*make_operands(boxes, DISTINCT_SCORES, (0.25, 1, 0)))
    np.testing.assert_array_equal(indices, expected, strict=True)


def test_a_context_follows_repeated_and_changed_selection_counts():
    operands = make_operands(sample_boxes(2, 1, 37), DISTINCT_SCORES, (0.25, 0, 0))
    context = kiln.Context(compile_suppression(max_count=50))
    context.bind(*operands)
    for score_threshold in (8, 8, 1, 1, 99, 8):
        operands[3][...] = score_threshold
        expected, _ = suppress_boxes(*operands, max_count=50)
        np.testing.assert_array_equal(context.run()[0], expected, strict=True)


def test_thread_count_does_not_change_the_selections():
    scores = sample_integers((2, 40, 500), 0, 99).astype("f")
    operands = make_operands(sample_boxes(2, 1, 500), scores, (0.5, 9, 0.5))
    results = [compile_suppression(threads, max_count=99)(*operands) for threads in (1, 3)]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("box_shape", "message"),
    [
        ((2, 2, 37, 4), "image and class counts"),
        ((2, 1, 36, 4), "same box count"),
        ((2, 1, 37, 5), "4 coordinates"),
    ],
)
def test_mismatched_boxes_fail_the_run(box_shape, message):
    operands = make_operands(np.zeros(box_shape, "f"), TIED_SCORES, (0.5, 0, 0))
    with pytest.raises(kiln.KilnError, match=message):
        compile_suppression(max_count=5)(*operands)
