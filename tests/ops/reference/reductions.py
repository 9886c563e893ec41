"""Reductions, ordering and normalisation, from NumPy."""

import numpy as np

from .cases import (
    FLOAT_TYPES,
    INF,
    NAN,
    NUMERIC_TYPES,
    ORDERED_TYPES,
    Case,
    convert,
    get_extremes,
    mark_dynamic,
    sample_small,
    sample_with_extremes,
    zip_cyclic,
)
from .elementwise import apply_in_long_double


def get_type_limit(x, is_maximum):
    if x.dtype.kind == "f":
        return INF if is_maximum else -INF
    return (
        is_maximum
        if x.dtype == bool
        else getattr(np.iinfo(x.dtype), "max" if is_maximum else "min")
    )


REDUCTIONS = [
    ("reduce_sum", NUMERIC_TYPES, lambda x, **attributes: np.sum(x, dtype=x.dtype, **attributes)),
    ("reduce_prod", NUMERIC_TYPES, lambda x, **attributes: np.prod(x, dtype=x.dtype, **attributes)),
    (
        "reduce_min",
        ORDERED_TYPES,
        lambda x, **attributes: np.min(x, initial=get_type_limit(x, True), **attributes),
    ),
    (
        "reduce_max",
        ORDERED_TYPES,
        lambda x, **attributes: np.max(x, initial=get_type_limit(x, False), **attributes),
    ),
    ("reduce_mean", FLOAT_TYPES, np.mean),
    ("reduce_any", ORDERED_TYPES, np.any),
    ("reduce_all", ORDERED_TYPES, np.all),
]


def make_edge_rows(dtype):
    """Returns long rows: with no zero, all zeros, a final zero, and each extreme of `dtype`."""
    extremes = get_extremes(dtype)
    x = np.tile(convert([1, -1, 3, 1, 1], dtype), (3 + len(extremes), 15))
    x[1], x[2, -1] = 0, 0
    for row, value in enumerate(extremes):
        x[3 + row, [70 - 17 * row, 73]] = value
    return x


def list_reduction_cases():
    shapes = [((3, 2, 19), [0, -2]), ((2, 3, 5), [0, 2]), ((2, 0), [1]), ((0, 3), [1]), ((), [])]
    shapes += [((3, 7), []), ((3, 1), [1])]
    for op, types, function in REDUCTIONS:
        variants = [(make_edge_rows(dtype), [-1]) for dtype in types] + [
            (make_edge_rows("f32").T[69:], [0])
        ]
        variants += [
            (sample_small(dtype, shape), axes)
            for dtype, (shape, axes) in zip_cyclic(types[:3], shapes)
        ]
        for i, (x, axes) in enumerate(variants):
            keep_dim = i % 2 == 1
            result = function(x, axis=tuple(axes) or None, keepdims=keep_dim)
            ulps = 4 if op in ("reduce_prod", "reduce_mean") else 0
            yield Case(
                op, [x], result, {"axes": axes, "keep_dim": keep_dim}, ulps, signed_zeros=False
            )
    x = np.resize(convert([1, 2, 4], "f32"), 70001)
    yield Case("reduce_sum", [x], x.sum())


def list_ordering_cases():
    for op in "argmax", "argmin":
        variants = [(make_edge_rows(dtype), -1) for dtype in ORDERED_TYPES]
        variants += [
            (sample_with_extremes("f32", (3, 19)), 0),
            (sample_small("i32", (0, 3)), 1),
            (sample_small("u8", (1,)), 0),
        ]
        for i, (x, axis) in enumerate(variants):
            result = getattr(np, op)(x, axis, keepdims=i % 2 == 1)
            yield Case(op, [x], result, {"axis": axis, "keep_dim": i % 2 == 1})
    shapes = [((5, 19), 1), ((2, 67), 0), ((2, 3, 4), -2), ((37,), 0), ((0, 2), 0), ((2, 0), 0)]
    for i, (dtype, (shape, axis)) in enumerate(zip_cyclic(NUMERIC_TYPES, shapes + shapes[:4])):
        x, exclusive, reverse = sample_with_extremes(dtype, shape), i % 4 in (1, 2), i % 4 in (2, 3)
        attributes = {"axis": axis, "exclusive": exclusive, "reverse": reverse}
        sums = cumsum(x, **attributes)
        yield Case("cumsum", [x], sums, attributes, signed_zeros=False)
    shapes = [((37,), 0, 37), ((5, 19), 0, 2), ((2, 300), 1, 5), ((3, 4), -1, 0), ((0, 4), 1, 2)]
    for i, (dtype, (shape, axis, k)) in enumerate(zip_cyclic(ORDERED_TYPES, shapes + shapes)):
        x, largest = sample_with_extremes(dtype, shape), i % 2 == 0
        ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
        order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
        attributes = {"k": mark_dynamic(k), "axis": axis, "largest": largest}
        yield Case("topk", [x], [np.take_along_axis(x, order, axis), order], attributes)


def cumsum(x, axis, exclusive, reverse):
    x = np.flip(x, axis) if reverse else x
    sums = np.cumulative_sum(x, axis=axis, dtype=x.dtype, include_initial=exclusive)
    sums = sums.take(range(x.shape[axis]), axis)
    return np.flip(sums, axis) if reverse else sums


def softmax(x, axis):
    exponentials = np.exp(x - x.max(axis, keepdims=True, initial=-INF))
    return exponentials / exponentials.sum(axis, keepdims=True)


def layer_norm(x, scale=1, bias=0, *, begin_axis, epsilon):
    axes = tuple(range(begin_axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt(x.var(axes, keepdims=True) + epsilon) * scale + bias


def make_batchnorm_case(op, dtype, shape, channel_shape, data_format):
    """`channel_shape` is the shape in which the per-channel values broadcast to the input."""
    x = sample_with_extremes(dtype, shape)
    scale, bias, mean, variance = (sample_small(dtype, channel_shape, seed) for seed in range(1, 5))
    operands = [x, scale, bias, mean, abs(variance)]
    y = apply_in_long_double(lambda x, s, b, m, v: (x - m) * s / np.sqrt(v + 0.25) + b, *operands)
    attributes = {"epsilon": 0.25, "data_format": data_format}
    return Case(op, [x, *(operand.ravel() for operand in operands[1:])], y, attributes, 4, scale=32)


def list_normalisation_cases():
    edge_rows = [
        [1e30, 1e30, -1e30],
        [-INF, 0, 1],
        [-INF] * 3,
        [INF, 0, 1],
        [0, NAN, 1],
        [-999] * 3,
    ]
    shapes = [((2, 37), -1), ((2, 3, 5), -2), ((2, 19), 0), ((2, 0), 1), ((3, 1), 1)]
    variants = [
        (sample_small(dtype, shape), axis)
        for dtype, (shape, axis) in zip_cyclic(FLOAT_TYPES, shapes)
    ]
    for x, axis in variants + [(convert(edge_rows, dtype), 1) for dtype in FLOAT_TYPES]:
        yield Case(
            "softmax",
            [x],
            apply_in_long_double(lambda x, a=axis: softmax(x, a), x),
            {"axis": axis},
            8,
        )
    layouts = [
        ((2, 2, 1, 19), (2, 1, 1), "NCHW"),
        ((1, 2, 1, 19), (19,), "NHWC"),
        ((2, 2, 1, 2, 4), (2, 1, 1, 4), "NCHW"),
        ((3, 5), (5,), "NCHW"),
        ((1, 3, 2, 2, 3), (3, 1, 1, 1), "NCHW"),
        ((0, 3, 2), (3, 1), "NCHW"),
        ((1, 0, 2, 2, 3), (0, 1, 1, 1), "NCHW"),
    ]
    ops = ["batchnorm", "fused_batchnorm_inference", "fused_meta_batchnorm_inference"]
    for i, (dtype, layout) in enumerate(zip_cyclic(FLOAT_TYPES, layouts)):
        yield make_batchnorm_case(ops[i % 3], dtype, *layout)
    variants = [
        (
            [
                sample_small("f32", (2, 37)),
                sample_small("f32", (37,)),
                sample_small("f32", (37,), 1),
            ],
            -1,
        ),
        ([sample_small("f64", (2, 3, 5)), sample_small("f64", (3, 5))], 1),
        ([sample_with_extremes("f32", (4, 19))], 1),
        ([convert([[1, 2, 3, 6], [5, 5, 5, 5]], "f32") + 2**20], 1),
        ([sample_small("f64", (2, 3))], 0),
        ([sample_small("f32", (0, 3))], 1),
    ]
    for operands, axis in variants:
        attributes = {"begin_axis": axis, "epsilon": 0.001}
        y = apply_in_long_double(
            lambda *xs, keywords=attributes: layer_norm(*xs, **keywords), *operands
        )
        yield Case("layer_norm", operands, y, attributes, ulps=8, scale=4)
