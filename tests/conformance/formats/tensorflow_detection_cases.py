"""TensorFlow's non-maximum suppression and CropAndResize."""

from itertools import product

from tests.conformance.cases import integer_input, literal_input, uniform_input
from tests.conformance.formats.tensorflow_case import case, tf

raw = tf.raw_ops


@case(
    uniform_input(-30, 4, low=0, high=1),
    uniform_input(-30, low=0, high=1),
    literal_input(40, "int32"),
    literal_input(0.3, "float32"),
)
def non_max_suppression(boxes, scores, size, threshold):
    operands = {"boxes": boxes, "scores": scores, "iou_threshold": threshold}
    yield raw.NonMaxSuppression(boxes=boxes, scores=scores, max_output_size=5, iou_threshold=0.1)
    yield raw.NonMaxSuppressionV2(**operands, max_output_size=size)
    yield raw.NonMaxSuppressionV3(**operands, max_output_size=size, score_threshold=2.0)
    operands |= {"max_output_size": size, "score_threshold": 0.2}
    for is_padded in (False, True):
        yield from raw.NonMaxSuppressionV4(**operands, pad_to_max_output_size=is_padded)
        yield from raw.NonMaxSuppressionV5(
            **operands, soft_nms_sigma=threshold * is_padded, pad_to_max_output_size=not is_padded
        )


@case(uniform_input(-2, -12, 3, 4, low=-0.2, high=1.2), uniform_input(-2, -12, 3, low=0, high=1))
def combined_non_max_suppression(boxes, scores):
    suppress = tf.image.combined_non_max_suppression
    yield from suppress(boxes, scores, 4, 7, 0.2, 0.3)
    yield from suppress(boxes[:, :, :1], scores, 15, 50, 0.3, pad_per_class=True, clip_boxes=False)
    yield from suppress(boxes, scores, 4, 20, 0.2, 2.0)


@case(
    uniform_input(-2, -8, -11, 3, low=0, high=255),
    integer_input(-12, 4, low=-1, high=12, dtype="float32"),
    integer_input(-12, high=2, dtype="int32"),
)
def crop_and_resize(image, boxes, indices):
    """Many samples lie on the border of the image, to within rounding."""
    boxes = tf.minimum(boxes * 0.125 + 0.3 * tf.floor(boxes / 6), 1.0)
    for method, size in product(("bilinear", "nearest"), ((4, 7), (1, 2))):
        yield tf.image.crop_and_resize(image, boxes, indices, size, method, -3.0)
    for dtype in (tf.uint8, tf.float16):
        yield tf.image.crop_and_resize(tf.cast(image, dtype), boxes, indices, (2, 2))
