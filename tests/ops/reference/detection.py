"""Non-maximum suppression and region pooling, computed one box and one sample at a time."""

from itertools import product

import numpy as np

from .cases import INF, Case, sample_integers, sample_small


def compute_iou(a, b, convention):
    offset = convention == "pixel"
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    if (sides <= 0).any() if convention == "open" else (sides < 0).any():
        return 0
    intersection = np.prod(sides + offset)
    return intersection / (sum(np.prod(x[2:] - x[:2] + offset) for x in (a, b)) - intersection)


def select_greedily(ious, scores, iou_threshold, score_threshold, sigma, eta):
    """Yields (rank, score) pairs. The arguments are sorted by score."""
    remaining, selected = dict(enumerate(scores)), []
    while remaining:
        best = max(remaining, key=remaining.get)
        score = remaining.pop(best)
        if score > score_threshold and (sigma > 0 or (ious[best, selected] <= iou_threshold).all()):
            yield best, score
            selected.append(best)
            iou_threshold *= eta if iou_threshold > 0.5 else 1
            for other in remaining if sigma > 0 else ():
                remaining[other] *= np.exp(-(ious[best, other] ** 2) / (2 * sigma))


def select_by_matrix(ious, scores, sigma, method):
    ious = np.triu(ious, 1)
    max_ious = ious.max(0, initial=0)[:, None]
    if method == "matrix_gaussian":
        decays = np.exp((max_ious**2 - ious**2) * sigma)
    else:
        decays = (1 - ious) / (1 - max_ious)
    return enumerate(scores * np.nanmin(decays, 0, initial=1))


def suppress_boxes(
    boxes, scores, *thresholds, max_count, max_candidates=-1, method="greedy", **options
):
    iou_threshold, score_threshold, sigma = map(float, thresholds)
    limit = scores.shape[2] if max_candidates < 0 else min(scores.shape[2], max_candidates)
    shape = (*scores.shape[:2], min(max_count, limit))
    indices, selected_scores = np.full(shape, -1, "i"), np.full(shape, -INF, "f")
    boxes = np.broadcast_to(boxes.astype("d"), (*scores.shape, 4))
    for task in np.ndindex(shape[:2]):
        order = [
            i for i in np.argsort(-scores[task], stable=True) if scores[task][i] > score_threshold
        ]
        order, convention = order[:limit], options.get("convention", "open")
        ious = [compute_iou(a, b, convention) for a, b in product(boxes[task][order], repeat=2)]
        operands = np.reshape(ious, [len(order)] * 2), scores[task][order].astype("d")
        selections = (
            select_greedily(*operands, iou_threshold, score_threshold, sigma, options.get("eta", 1))
            if method == "greedy"
            else select_by_matrix(*operands, sigma, method)
        )
        for i, (rank, score) in zip(range(shape[2]), selections, strict=False):
            indices[task][i], selected_scores[task][i] = order[rank], score
    length = (indices >= 0).sum(2).max(initial=0)
    return [indices[..., :length], selected_scores[..., :length]]


def list_weighted_pixels(image, y, x):
    """Returns the four terms of a bilinear sample. `image` is [channels, height, width]."""
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width and height and width):
        return np.zeros((4, len(image)))
    y, x = np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)
    rows, columns = (
        [(int(c), 1 - c % 1), (min(int(c) + 1, size - 1), c % 1)]
        for c, size in ((y, height), (x, width))
    )
    return np.array([image[:, i, j] * u * v for (i, u), (j, v) in product(rows, columns)])


def align_bin(image, box, index, size, sampling_ratio=0, aligned=True, mode="avg"):
    start, end = box.reshape(2, 2)[:, ::-1] - 0.5 * aligned
    step = (end - start if aligned else np.maximum(end - start, 1)) / size
    counts = [sampling_ratio or max(int(np.ceil(each)), 0) for each in step]
    samples = [
        list_weighted_pixels(image, *start + step * (index + (np.array(sample) + 0.5) / counts))
        for sample in np.ndindex(*counts)
    ]
    if not samples:
        return 0
    return np.max(samples, (0, 1)) if mode == "max" else np.sum(samples, 1).mean(0)


def pool_bin(image, box, index, size):
    start, end = np.trunc(box + np.copysign(0.5, box)).reshape(2, 2)[:, ::-1]
    step = np.maximum(end - start + 1, 1) / size
    bounds = np.array([start + np.floor(index * step), start + np.ceil((index + 1) * step)])
    (top, left), (bottom, right) = bounds.clip(0).astype(int)
    window = image[:, top:bottom, left:right]
    return window.max((1, 2)) if window.size else 0


def pool_regions(
    compute_bin, x, boxes, indices, output_height, output_width, spatial_scale=1, **options
):
    size = output_height, output_width
    result = np.zeros((len(boxes), x.shape[1], *size), "f")
    for region, row, column in np.ndindex(len(boxes), *size):
        image, box = x[indices[region]].astype("d"), boxes[region].astype("d") * spatial_scale
        result[region, :, row, column] = compute_bin(
            image, box, np.array([row, column]), size, **options
        )
    return result


def sample_boxes(*shape, min_size=0):
    low = sample_integers((*shape, 2), -2, 9)
    return np.concatenate([low, low + sample_integers(low.shape, min_size, 9)], -1).astype("f")


def list_detection_cases():
    """non_max_suppression has a data-dependent size, so tests/python/suppression.py tests it."""
    size = {"output_height": 2, "output_width": 4, "spatial_scale": 0.75}
    for op, channel_count, attributes in (
        ("roi_align", 37, {}),
        ("roi_align", 2, {"sampling_ratio": 2}),
        ("roi_align", 2, {"aligned": False}),
        ("roi_align", 2, {"mode": "max", "sampling_ratio": 2}),
        ("roi_pool", 5, {}),
    ):
        count = 2 if channel_count > 32 else 9
        x, indices = sample_small("f32", (2, channel_count, 5, 6)), sample_integers((count,), 0, 2)
        operands = [x, sample_boxes(count, min_size=-1), indices]
        compute_bin = align_bin if op == "roi_align" else pool_bin
        result = pool_regions(compute_bin, *operands, **size, **attributes)
        yield Case(op, operands, result, size | attributes, ulps=8, scale=10)
