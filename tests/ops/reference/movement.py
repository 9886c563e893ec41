"""Ops that move elements, from NumPy."""

import numpy as np

from .cases import (
    ALL_TYPES,
    INTEGER_TYPES,
    NUMERIC_TYPES,
    Case,
    convert,
    mark_dynamic,
    sample_integers,
    sample_with_extremes,
    zip_cyclic,
)

SHAPE_3D, SHAPE_2D, EMPTY_SHAPE = (2, 2, 17), (3, 19), (2, 0, 3)
INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)


def sample_variants(*variants):
    """For each variant (shape, *rest), yields (sample tensor, *rest), covering every type."""
    for dtype, (shape, *rest) in zip_cyclic(ALL_TYPES, variants):
        yield sample_with_extremes(dtype, shape), *rest


def list_shape_cases():
    for x, shape in sample_variants(
        (SHAPE_3D, [17, -1]),
        (SHAPE_3D, [0, -1]),
        ((), [1, 1]),
        ((1, 1), []),
        ((0, 2, 3), [0, -1]),
        (SHAPE_2D, mark_dynamic([19, 3])),
        (EMPTY_SHAPE, [-1, 5]),
    ):
        sizes = [int(str(size).lstrip("?")) or x.shape[i] for i, size in enumerate(shape)]
        y = x.reshape(0, 6) if sizes[:1] == [0] else x.reshape(sizes)
        yield Case("reshape", [x], y, {"shape": shape})
    for x, order in sample_variants(
        (SHAPE_3D, [2, 0, 1]), (SHAPE_2D, [-1, 0]), ((), []), (EMPTY_SHAPE, [1, 2, 0])
    ):
        yield Case("transpose", [x], x.transpose(order), {"order": order})
    for x, axes in sample_variants((SHAPE_2D, [0, -1]), ((), [0]), (EMPTY_SHAPE, [1])):
        yield Case("expand_dims", [x], np.expand_dims(x, axes), {"axes": axes})
    for x, axes in sample_variants(
        ((1, 19, 1), [-1]), ((1, 19, 1), []), ((1,), [0]), ((0, 1), [1])
    ):
        static_axes = {} if axes else {0: (0, 2)}
        yield Case(
            "squeeze", [x], x.squeeze(tuple(axes) or None), {"axes": axes}, static_axes=static_axes
        )
    for x, repeats in sample_variants(
        ((2, 5), [2, 4]), ((19,), [2, 1]), (SHAPE_2D, [0]), ((), [3]), (EMPTY_SHAPE, [2])
    ):
        yield Case("tile", [x], np.tile(x, repeats), {"repeats": mark_dynamic(repeats)})
    for x, shape, axes in sample_variants(
        ((3, 1), (2, 3, 19), []),
        ((19,), (19, 2), [0]),
        ((2, 3), (3, 2, 2), [2, 0]),
        ((), (67,), []),
        ((1,), (0,), []),
    ):
        y = np.broadcast_to(x, shape) if not axes else broadcast_in_axes(x, shape, axes)
        attributes = {"out_shape": mark_dynamic(shape), "broadcast_axes": axes}
        yield Case("primitive_broadcast_to", [x], y, attributes)
    yield from list_concat_and_stack_cases()
    yield from list_layout_cases()


def broadcast_in_axes(x, shape, axes):
    return x[tuple(np.indices(shape)[axis] for axis in axes)]


def list_concat_and_stack_cases():
    variants = [
        ([(2, 19), (2, 0), (2, 3)], -1),
        ([(1, 19), (2, 19)], 0),
        ([(5,)], 0),
        ([EMPTY_SHAPE, EMPTY_SHAPE], 2),
        ([(2, 1, 3), (2, 2, 3)], 1),
    ]
    for dtype, (sizes, axis) in zip_cyclic(ALL_TYPES, variants * 2 + [([(1,), (2,)] * 9, 0)]):
        inputs = [sample_with_extremes(dtype, shape, seed) for seed, shape in enumerate(sizes)]
        yield Case("concat", inputs, np.concatenate(inputs, axis), {"axis": axis})
    variants = [((19,), 2, 0), ((19,), 3, -1), ((), 3, 0), (EMPTY_SHAPE, 2, 1), ((2, 3), 1, 1)]
    for dtype, (shape, count, axis) in zip_cyclic(ALL_TYPES, variants):
        inputs = [sample_with_extremes(dtype, shape, seed) for seed in range(count)]
        yield Case("stack", inputs, np.stack(inputs, axis), {"axis": axis})


def list_layout_cases():
    for x, source, target, split_shape, order, shape in sample_variants(
        ((1, 8, 2, 3), "NCHW", "NCHW4c", (1, 2, 4, 2, 3), (0, 1, 3, 4, 2), (1, 2, 2, 3, 4)),
        ((1, 2, 2, 3, 4), "NCHW4c", "NHWC", (1, 2, 2, 3, 4), (0, 2, 3, 1, 4), (1, 2, 3, 8)),
        ((6, 4, 2), "OIW", "OIW2i3o", (2, 3, 2, 2, 2), (0, 2, 4, 3, 1), (2, 2, 2, 2, 3)),
        ((2, 3, 4), "CW4c", "CW2c", (2, 3, 2, 2), (0, 2, 1, 3), (4, 3, 2)),
        (EMPTY_SHAPE, "NCW", "NWC", EMPTY_SHAPE, (0, 2, 1), (2, 3, 0)),
    ):
        y = x.reshape(split_shape).transpose(order).reshape(shape)
        yield Case("layout_transform", [x], y, {"src_layout": source, "dst_layout": target})


# A shape, and a start, an end and a stride by axis.
SLICES = [
    (SHAPE_2D, {1: (1, -1, 1)}),
    (SHAPE_2D, {0: (1, INT64_MAX, 1), 1: (INT64_MAX, INT64_MIN, -1)}),
    (SHAPE_2D, {-1: (-30, 30, 3)}),
    (SHAPE_3D, {2: (-2, 2, -4), 0: (1, 2, 1)}),
    (SHAPE_2D, {1: (5, 2, 1)}),
    (SHAPE_2D, {0: (7, 9, 1)}),
    (EMPTY_SHAPE, {1: (-1, INT64_MIN, -1)}),
    (SHAPE_2D, {1: (30, -30, -2)}),
    (SHAPE_2D, {0: (1, INT64_MAX, INT64_MAX), 1: (-30, INT64_MIN, -1)}),
    (SHAPE_2D, {1: (4, INT64_MIN, INT64_MIN + 1)}),
    ((), {}),
]


def list_slice_cases():
    for i, (x, ranges) in enumerate(sample_variants(*SLICES)):
        slices = [slice(None)] * x.ndim
        for axis, bounds in ranges.items():
            slices[axis] = slice(*bounds)
        attributes = {"axes": list(ranges)}
        for j, name in enumerate(["starts", "ends", "strides"]):
            column = [bounds[j] for bounds in ranges.values()]
            attributes[name] = [mark_dynamic(n) if j < 2 and abs(n) < 99 else n for n in column]
        sliced = x[tuple(slices)]
        yield Case("slice", [x], sliced, attributes)
        updates = np.resize(x.flat[::-2], sliced.shape[i % 2 :])
        y = x.copy()
        y[tuple(slices)] = updates
        yield Case("update_slice", [x, updates], y, attributes)
    yield Case(
        "slice",
        [x := sample_with_extremes("f32", SHAPE_2D)],
        x[1:, -5:],
        {"starts": [1, -5], "ends": [3, 19]},
    )
    for x, axis, sizes, split_indices in sample_variants(
        (SHAPE_2D, -1, ["?2", -1], [2]),
        (SHAPE_2D, 0, [1, 0, 2], [1, 1]),
        (EMPTY_SHAPE, 2, [-1], []),
    ):
        yield Case("split", [x], np.split(x, split_indices, axis), {"axis": axis, "sizes": sizes})
    for x, axes in sample_variants(
        (SHAPE_2D, [-1]), (SHAPE_3D, [0, 2]), (SHAPE_2D, [0]), (EMPTY_SHAPE, [1]), ((), [])
    ):
        yield Case("flip", [x], np.flip(x, axes), {"axes": axes})
    yield from list_pad_cases()


def list_pad_cases():
    widths = [
        ((2, 17), [1, 2], [0, 3]),
        ((3,), [8], [19]),
        ((1,), [2], [2]),
        (SHAPE_2D, [-1, 2], [0, -3]),
    ]
    modes = ["constant", "reflect", "edge", "wrap"]
    variants = [(*width, mode) for mode in modes for width in widths]
    variants += [((0, 2), [1, 0], [1, 1], "constant"), ((0, 2), [0, 1], [0, 1], "reflect")]
    for i, (x, before, after, mode) in enumerate(sample_variants(*variants)):
        pad_widths = list(zip(before, after, strict=True))
        cropped = x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pad_widths)]
        value = {"constant_values": convert(1, ALL_TYPES[i % len(ALL_TYPES)])}
        y = np.pad(
            cropped, np.maximum(pad_widths, 0), mode, **(value if mode == "constant" else {})
        )
        attributes = {"before": mark_dynamic(before), "after": after, "mode": mode, "value": 1}
        yield Case("pad", [x], y, attributes)


def sample_indices(type_index, shape, size):
    """Returns indices into an axis of `size`, also negative, in the integer type `type_index`."""
    dtype = INTEGER_TYPES[type_index % len(INTEGER_TYPES)]
    return convert(sample_integers(shape, 0 if dtype == "u8" else -size, size), dtype)


def sample_index_tuples(type_index, shape, sizes):
    return np.stack([sample_indices(type_index, shape, size) for size in sizes], -1)


def build_element_index(indices, axis):
    index = list(np.indices(indices.shape))
    index[axis] = indices
    return tuple(index)


GATHER_VARIANTS = [
    (SHAPE_2D, 0, (2,)),
    (SHAPE_2D, -1, (19,)),
    (SHAPE_3D, 2, (2, 3)),
    (SHAPE_2D, 0, ()),
    (SHAPE_2D, 1, (0,)),
]
GATHER_VARIANTS += [((19,), 0, ())]
GATHER_ELEMENTS_VARIANTS = [
    (SHAPE_2D, 0, (2, 19)),
    (SHAPE_2D, -1, (2, 23)),
    (SHAPE_3D, 1, (1, 3, 5)),
    (SHAPE_2D, 0, (0, 19)),
]
GATHER_ND_VARIANTS = [
    (SHAPE_2D, (19,), 2),
    (SHAPE_3D, (2,), 2),
    (SHAPE_2D, (2, 1), 1),
    (SHAPE_2D, (), 2),
    (SHAPE_2D, (0,), 1),
]


def list_indexing_cases():
    for i, (x, axis, shape) in enumerate(sample_variants(*GATHER_VARIANTS)):
        indices = sample_indices(i, shape, x.shape[axis])
        yield Case("gather", [x, indices], x.take(indices, axis), {"axis": axis})
    x, indices = sample_with_extremes("i16", (200,)), convert([-128, 127, -1], "i8")
    yield Case("gather", [x, indices], x[indices.astype(int)])
    for i, (x, axis, shape) in enumerate(sample_variants(*GATHER_ELEMENTS_VARIANTS)):
        indices = sample_indices(i, shape, x.shape[axis])
        yield Case(
            "gather_elements", [x, indices], x[build_element_index(indices, axis)], {"axis": axis}
        )
    for i, (x, shape, length) in enumerate(sample_variants(*GATHER_ND_VARIANTS)):
        indices = sample_index_tuples(i + i // 5, shape, x.shape[:length])
        yield Case(
            "gather_nd",
            [x, indices],
            x[tuple(np.moveaxis(indices, -1, 0))],
            static_axes={1: [len(shape)]},
        )
    x, indices = sample_with_extremes("f32", SHAPE_3D), sample_index_tuples(0, (2, 3), SHAPE_3D[1:])
    y = x[np.arange(2)[:, None], indices[..., 0], indices[..., 1]]
    yield Case("gather_nd", [x, indices], y, {"batch_dims": 1}, static_axes={1: [2]})
    for i, (dtype, (shape, depth)) in enumerate(
        zip_cyclic(ALL_TYPES, [((3,), 19), ((), 3), ((0,), 2)])
    ):
        indices = sample_indices(i, shape, depth)
        y = convert(np.eye(depth)[indices], dtype)
        yield Case("one_hot", [indices], y, {"depth": mark_dynamic(depth), "dtype": dtype})
    yield from list_scatter_cases()


REDUCTIONS = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def make_scatter_case(op, dtype, x, indices, index, attributes, static_axes):
    y = x.copy()
    updates = sample_with_extremes(dtype, y[index].shape, 1)
    if attributes["reduction"] in REDUCTIONS:
        REDUCTIONS[attributes["reduction"]].at(y, index, updates)
    else:
        y[index] = updates
    signed_zeros = attributes["reduction"] not in ("min", "max")
    return Case(
        op, [x, indices, updates], y, attributes, signed_zeros=signed_zeros, static_axes=static_axes
    )


def list_scatter_cases():
    variants = [(dtype, "replace") for dtype in ALL_TYPES] + list(
        zip_cyclic(NUMERIC_TYPES, [*REDUCTIONS] * 2)
    )
    for i, (dtype, reduction) in enumerate(variants):
        shape, axis, index_shape = GATHER_VARIANTS[i % len(GATHER_VARIANTS)]
        x, indices = sample_with_extremes(dtype, shape), sample_indices(i, index_shape, shape[axis])
        index = (*[slice(None)] * (axis % len(shape)), indices)
        yield make_scatter_case(
            "scatter", dtype, x, indices, index, {"axis": axis, "reduction": reduction}, {}
        )
        shape, axis, index_shape = GATHER_ELEMENTS_VARIANTS[i % len(GATHER_ELEMENTS_VARIANTS)]
        x, indices = sample_with_extremes(dtype, shape), sample_indices(i, index_shape, shape[axis])
        attributes = {"axis": axis, "reduction": reduction}
        yield make_scatter_case(
            "scatter_elements",
            dtype,
            x,
            indices,
            build_element_index(indices, axis),
            attributes,
            {},
        )
        shape, index_shape, length = GATHER_ND_VARIANTS[i % len(GATHER_ND_VARIANTS)]
        x, indices = (
            sample_with_extremes(dtype, shape),
            sample_index_tuples(i + i // 5, index_shape, shape[:length]),
        )
        index, static_axes = tuple(np.moveaxis(indices, -1, 0)), {1: [len(index_shape)]}
        yield make_scatter_case(
            "scatter_nd", dtype, x, indices, index, {"reduction": reduction}, static_axes
        )
