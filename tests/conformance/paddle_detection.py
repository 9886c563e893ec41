"""Paddle's detection ops, as cases for both the JSON and the protobuf format.

Most have no Python function in one of the two versions, so the cases call them by name. Attributes
are in the order of Paddle 3's functions.
"""

from itertools import product

import numpy as np
import paddle
from paddle.base.layer_helper import LayerHelper

from tests.conformance.cases import Input, integer_input, literal_input, normal_input, uniform_input
from tests.conformance.legacy.case import IS_PADDLE_2

LEGACY_SLOTS = {
    "multiclass_nms": ("BBoxes Scores", "Out"),
    "multiclass_nms2": ("BBoxes Scores", "Out Index:int32"),
    "multiclass_nms3": ("BBoxes Scores RoisNum", "Out Index:int32 NmsRoisNum:int32"),
    "matrix_nms": ("BBoxes Scores", "Out Index:int32 RoisNum:int32"),
    "generate_proposals": (
        "Scores BboxDeltas ImInfo Anchors Variances",
        "RpnRois RpnRoiProbs RpnRoisNum:int32",
    ),
    "collect_fpn_proposals": (
        "MultiLevelRois MultiLevelScores MultiLevelRoIsNum",
        "FpnRois RoisNum:int32",
    ),
    "lod_reset": ("X Y", "Out"),
    "sequence_expand": ("X Y", "Out"),
    "box_clip": ("Input ImInfo", "Output"),
    "deformable_conv": ("Input Offset Filter Mask", "Output"),
    "deformable_conv_v1": ("Input Offset Filter", "Output"),
    "anchor_generator": ("Input", "Anchors Variances"),
    "density_prior_box": ("Input Image", "Boxes Variances"),
}
"""By op, its input slots and its output slots, which are f32 unless they name a type."""

vision = paddle.vision.ops
CASES, LEGACY_CASES = [], []
"""Each entry has the function, its inputs, and whether it is a fixture of ./dev test."""


def case(*inputs, cases=CASES, is_fixture=True):
    def register(function):
        cases.append((function, inputs, is_fixture))
        return function

    return register


def call_op(name, *inputs, **attributes):
    """Returns the list of the op's results."""
    if not IS_PADDLE_2:
        return list(getattr(paddle._C_ops, name)(*inputs, *attributes.values()))
    helper, (input_slots, output_slots) = LayerHelper(name), LEGACY_SLOTS[name]
    outputs = {
        slot: helper.create_variable_for_type_inference(dtype or "float32")
        for slot, _, dtype in (word.partition(":") for word in output_slots.split())
    }
    slots = {slot: x for slot, x in zip(input_slots.split(), inputs, strict=True) if x is not None}
    helper.append_op(type=name, inputs=slots, outputs=outputs, attrs=attributes)
    return list(outputs.values())


def box_input(*sizes, extent=10):
    """Boxes of which some are inverted or outside [0, extent]."""

    def sample(random, shape):
        low = random.uniform(-0.1, 0.8, (*shape[:-1], 2))
        return extent * np.concatenate([low, low + random.uniform(-0.05, 0.6, low.shape)], -1)

    return Input((*sizes, 4), "float32", sample)


def make_suppression_attributes(**overrides):
    return {
        "score_threshold": 0.3,
        "nms_top_k": -1,
        "keep_top_k": -1,
        "nms_threshold": 0.2,
        "normalized": True,
        "nms_eta": 1.0,
        "background_label": -1,
    } | overrides


SUPPRESSION_ATTRIBUTES = [
    make_suppression_attributes(),
    make_suppression_attributes(nms_top_k=9, keep_top_k=7, normalized=False, background_label=1),
    make_suppression_attributes(nms_threshold=0.9, nms_eta=0.8, keep_top_k=1000),
    make_suppression_attributes(score_threshold=2.0, keep_top_k=5),
]
CANDIDATES = box_input(-2, -24), uniform_input(-2, 3, -24, low=0, high=1)
BOX_COUNTS = literal_input([9, 0, 5], "int32", dynamic=True)
POSITIVE_BOX_COUNTS = literal_input([9, 1, 4], "int32", dynamic=True)
"""For the ops that Paddle 2 fails on, or miscounts, if an image has no box."""


@case(*CANDIDATES)
def multiclass_suppression(boxes, scores):
    for attributes in SUPPRESSION_ATTRIBUTES:
        yield from call_op("multiclass_nms3", boxes, scores, None, **attributes)
    # Equal scores, and boxes that touch or have no area.
    boxes, scores = (boxes / 3).floor(), (scores * 4).floor()
    for attributes in SUPPRESSION_ATTRIBUTES[:2]:
        yield from call_op("multiclass_nms3", boxes, scores, None, **attributes)


@case(box_input(-14, 3), uniform_input(-14, 3, low=0, high=1), BOX_COUNTS, is_fixture=False)
def suppression_of_class_boxes(boxes, scores, counts):
    for attributes in SUPPRESSION_ATTRIBUTES:
        yield from call_op("multiclass_nms3", boxes, scores, counts, **attributes)


@case(*CANDIDATES, is_fixture=False)
def matrix_suppression(boxes, scores):
    for uses_gaussian, threshold, limit in product((False, True), (0.4, 2.0), (-1, 11)):
        yield from call_op(
            "matrix_nms",
            boxes,
            scores,
            score_threshold=0.2,
            nms_top_k=limit,
            keep_top_k=limit,
            post_threshold=threshold,
            use_gaussian=uses_gaussian,
            gaussian_sigma=1.5,
            background_label=0 if limit > 0 else -1,
            normalized=limit > 0,
        )
    yield from (vision.nms(boxes[0], threshold) for threshold in (0.1, 0.5))


@case(normal_input(-2, 16, -3, -4), integer_input(-2, 2, low=30, high=120, dtype="int32"))
def yolo_boxes(x, sizes):
    anchors = [10, 13, 33, 23]
    yield from vision.yolo_box(x, sizes, anchors, 3, 0.4, 8, clip_bbox=False)
    yield from vision.yolo_box(
        x, sizes, anchors, 2, 0.4, 16, scale_x_y=1.1, iou_aware=True, iou_aware_factor=0.3
    )


@case(normal_input(1, 1, -2, -3), normal_input(1, 1, -9, -14))
def prior_boxes(x, image):
    yield from vision.prior_box(x, image, [2.0])
    for is_reordered in (False, True):
        yield from vision.prior_box(
            x,
            image,
            [2.0, 4.0],
            [3.0, 7.0],
            [2.0, 1.0, 0.5, 3.0],
            flip=is_reordered,
            clip=is_reordered,
            steps=[4.0, 5.0],
            offset=0.25,
            min_max_aspect_ratios_order=is_reordered,
        )


@case(box_input(-5), uniform_input(-5, 4, low=0.1, high=0.5), normal_input(-5, -5, 4))
def box_coding(priors, variances, deltas):
    for variance, is_normalized in ((variances, True), ([0.1, 0.2, 0.3, 0.4], False)):
        yield vision.box_coder(priors, variance, deltas[0], "encode_center_size", is_normalized)
        for axis in (0, 1):
            yield vision.box_coder(
                priors, variance, deltas, "decode_center_size", is_normalized, axis
            )


PROPOSAL_INPUTS = (
    uniform_input(-2, 3, -3, -4, low=0, high=1),
    normal_input(-2, 12, -3, -4),
    literal_input([[30, 40, 1.5], [3, 4, 0.5]], "float32", dynamic=True),
    box_input(-3, -4, 3, extent=40),
    uniform_input(-3, -4, 3, 4, low=0.1, high=0.5),
)


@case(*PROPOSAL_INPUTS, is_fixture=False)
def proposals(scores, deltas, images, anchors, variances):
    """With a minimum size of 6, the second image has no proposal."""
    operands = scores, deltas, images[:, :2], anchors, variances
    for has_offset, limits in product((False, True), ((20, 5, 0.3, 6.0), (0, 0, 0.8, 0.1, 0.7))):
        yield from vision.generate_proposals(
            *operands, *limits, pixel_offset=has_offset, return_rois_num=True
        )


@case(box_input(-14, extent=300), POSITIVE_BOX_COUNTS, is_fixture=False)
def pyramid_levels(boxes, counts):
    for has_offset in (False, True):
        results = vision.distribute_fpn_proposals(boxes, 2, 6, 4, 100, has_offset, counts)
        yield from paddle.utils.flatten(results)


@case(normal_input(-3, 5, -6, -7), box_input(-14, extent=16), BOX_COUNTS)
def region_pooling(x, boxes, counts):
    yield vision.roi_pool(x, boxes, counts, (2, 3), 0.5)
    yield vision.roi_align(x, boxes, counts, (2, 3), 0.5, aligned=False)
    yield vision.roi_align(x, boxes, counts, 2, 0.6, sampling_ratio=2)


@case(
    normal_input(-2, 4, -5, -6),
    normal_input(-2, 24, -3, -4),
    normal_input(6, 24),
    normal_input(-2, 12, -3, -4),
    is_fixture=False,
)
def deformable_convolutions(x, offsets, weights, mask):
    weights = weights.reshape([6, 4, 3, 2])
    window = {"strides": [2, 1], "paddings": [1, 0], "dilations": [1, 2]}
    for operands, group_counts in (
        ((offsets, weights[:, :2], mask), (2, 2)),
        ((offsets[:, :12], weights, None), (1, 1)),
    ):
        attributes = window | dict(zip(("deformable_groups", "groups"), group_counts, strict=True))
        yield call_deformable_convolution(x, *operands, **attributes, im2col_step=1)


def call_deformable_convolution(x, offsets, weights, mask, **attributes):
    if not IS_PADDLE_2:
        return paddle._C_ops.deformable_conv(x, offsets, weights, mask, *attributes.values())
    if mask is None:
        return call_op("deformable_conv_v1", x, offsets, weights, **attributes)[0]
    return call_op("deformable_conv", x, offsets, weights, mask, **attributes)[0]


# ---- Ops that only Paddle 1 and 2 save


@case(*CANDIDATES, cases=LEGACY_CASES)
def first_suppression_versions(boxes, scores):
    for attributes in SUPPRESSION_ATTRIBUTES[1::2]:
        yield from call_op("multiclass_nms", boxes, scores, **attributes)
        yield from call_op("multiclass_nms2", boxes, scores, **attributes)


@case(*PROPOSAL_INPUTS, cases=LEGACY_CASES, is_fixture=False)
def first_proposal_version(*operands):
    """The last three ops need the LoD that the proposals have."""
    limits = {
        "pre_nms_topN": 20,
        "post_nms_topN": 9,
        "nms_thresh": 0.4,
        "min_size": 5.0,
        "eta": 1.0,
    }
    yield from call_op("generate_proposals", *operands, **limits)
    first_image = [x[:1] for x in operands[:3]]
    boxes = call_op("generate_proposals", *first_image, *operands[3:], **limits)[0]
    yield from call_op("box_clip", boxes, first_image[2])
    yield from call_op("lod_reset", boxes * 2, boxes)
    yield from call_op("sequence_expand", first_image[2], boxes, ref_level=-1)


@case(box_input(-14), uniform_input(-14, 2, low=0, high=1), POSITIVE_BOX_COUNTS, cases=LEGACY_CASES)
def collected_proposals(boxes, scores, counts):
    levels = [boxes, boxes * 2], [scores[:, :1], scores[:, 1:]], [counts, counts.flip(0)]
    for limit in (9, 100):
        yield from call_op("collect_fpn_proposals", *levels, post_nms_topN=limit)


@case(normal_input(1, 1, -2, -3), normal_input(1, 1, -21, -26), cases=LEGACY_CASES)
def anchors_and_dense_priors(x, image):
    common = {"variances": [0.1, 0.2, 0.3, 0.4], "offset": 0.4}
    yield from call_op(
        "anchor_generator",
        x,
        anchor_sizes=[32.0, 50.0],
        aspect_ratios=[0.5, 1.0, 2.0],
        stride=[16.0, 12.0],
        **common,
    )
    common |= {"fixed_sizes": [4.0, 9.0], "fixed_ratios": [1.0, 2.0], "densities": [2, 1]}
    for is_set, step in ((False, 0.0), (True, 13.0)):
        yield from call_op(
            "density_prior_box",
            x,
            image,
            clip=is_set,
            flatten_to_2d=is_set,
            step_w=step,
            step_h=step,
            **common,
        )
