"""Matrix products from NumPy; convolutions, pooling and resizing from ONNX Runtime.

ONNX Runtime computes in f32, which is exact for small integers, so its results suit every type.
"""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from .cases import (
    ALL_TYPES,
    FLOAT_TYPES,
    NUMERIC_TYPES,
    ORDERED_TYPES,
    Case,
    convert,
    format_tensor,
    mark_dynamic,
    sample_integers,
    sample_small,
    sample_with_extremes,
    zip_cyclic,
)


def run_onnx_node(op, *inputs, **attributes):
    """Runs one node in ONNX Runtime. An input of None is omitted."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feeds = {name: x for name, x in zip(names, inputs, strict=True) if name}
    value_infos = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(
        [helper.make_node(op, names, ["y"], **attributes)], op, value_infos, [result]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


def list_product_cases():
    variants = [
        ((5, 7), (7, 19), {}),
        ((2, 1, 7, 3), (3, 2, 7), {"transpose_a": True, "transpose_b": True, "alpha": 2}),
        ((2, 37), (37,), {}),
        ((7,), (2, 7, 19), {"alpha": 3}),
        ((3, 1), (1, 19), {}),
        ((2, 3, 5), (2, 5, 17), {}),
        ((19,), (19,), {}),
        ((2, 0), (0, 3), {}),
        ((0, 3), (3, 2), {}),
        ((1, 2, 3), (0, 3, 2), {}),
    ]
    for dtype, (a_shape, b_shape, attributes) in zip_cyclic(NUMERIC_TYPES, variants):
        a, b = sample_with_extremes(dtype, a_shape), sample_small(dtype, b_shape, 1)
        left = a.mT if attributes.get("transpose_a") else np.atleast_2d(a)
        right = b.mT if attributes.get("transpose_b") else b[:, None] if b.ndim == 1 else b
        y = left @ right * attributes.get("alpha", 1)
        yield Case("matmul", [a, b], y, attributes, signed_zeros=False)
    variants = [((3, 2, 3), (6, 19), 1, 1), ((2, 2, 6), (2, 3, 2, 3), 2, 2), ((0, 3), (3, 2), 1, 1)]
    for i, (dtype, (a_shape, b_shape, a_split_axis, b_split_axis)) in enumerate(
        zip_cyclic(NUMERIC_TYPES, variants)
    ):
        a, b = sample_with_extremes(dtype, a_shape), sample_small(dtype, b_shape, 1)
        size = np.prod(b_shape[:b_split_axis])
        y = a.reshape(-1, size) @ b.reshape(size, -1)
        attributes = {"x_num_col_dims": a_split_axis, "y_num_col_dims": b_split_axis}
        yield Case("mul", [a, b], y, attributes, signed_zeros=False)
        y = y.reshape(a_shape[:a_split_axis] + b_shape[b_split_axis:])
        bias = sample_small(dtype, y.shape[i % 3 :], 2)
        yield Case("mulbias", [a, b, bias], y + bias, attributes, signed_zeros=False)


def get_onnx_window_attributes(attributes, rank, stride_key="stride", padding_key="padding"):
    pads = attributes.get(padding_key, [0] * rank)
    auto_pad = {"SAME": "SAME_UPPER", "SAME_LOWER": "SAME_LOWER"}.get(
        attributes.get("padding_algorithm")
    )
    pad_attributes = (
        {"auto_pad": auto_pad} if auto_pad else {"pads": pads * (2 * rank // len(pads))}
    )
    return {"strides": attributes.get(stride_key, [1] * rank), **pad_attributes}


def convolve(op, x, weights, attributes, groups):
    """`x` and the result are channels-first."""
    rank = x.ndim - 2
    onnx_attributes = get_onnx_window_attributes(attributes, rank) | {
        "dilations": attributes.get("dilation", [1] * rank)
    }
    onnx_attributes |= {name: attributes[name] for name in ["output_padding"] if name in attributes}
    y = run_onnx_node(
        op, convert(x, "f32"), convert(weights, "f32"), group=groups, **onnx_attributes
    )
    return (y if x.dtype.kind == "f" else y.astype(int)).astype(x.dtype)


def mark_dynamic_attributes(attributes, *names):
    return {
        name: mark_dynamic(value) if name in names else value for name, value in attributes.items()
    }


def to_data_format(x, attributes):
    return np.moveaxis(x, 1, -1) if attributes.get("data_format") == "NHWC" else x


NHWC, SAME = {"data_format": "NHWC"}, {"padding_algorithm": "SAME"}

# The input's shape, the filter's, and the attributes.
CONVOLUTIONS = {
    "conv1d": [
        ((1, 3, 21), (2, 3, 3), {"padding": [1]}),
        ((2, 2, 9), (17, 2, 2), {"stride": [3], "dilation": [2], **NHWC}),
        ((1, 4, 8), (4, 2, 3), {"groups": 2, "stride": [2], "padding_algorithm": "SAME_LOWER"}),
        ((0, 2, 5), (3, 2, 2), {}),
    ],
    "conv2d": [
        ((1, 3, 4, 3), (17, 3, 3, 3), {"padding": [1, 0], "stride": [2, 1]}),
        ((2, 2, 5, 6), (2, 2, 2, 3), {"padding": [0, 1, 2, 0], "dilation": [2, 1], **NHWC}),
        ((1, 4, 5, 4), (6, 2, 3, 2), {"groups": 2, "stride": [2, 2], **SAME}),
        ((1, 19, 2, 2), (3, 19, 1, 1), {}),
        ((1, 2, 4, 4), (4, 1, 2, 2), {"groups": 2, **NHWC}),
        ((1, 1, 1, 1), (1, 1, 2, 2), {"padding": [3, 2]}),
        ((1, 2, 5, 5), (2, 2, 1, 1), {"stride": [3, 3], **SAME}),
    ],
    "conv3d": [
        ((1, 2, 3, 3, 4), (3, 2, 2, 2, 2), {"padding": [1, 0, 0], "stride": [2, 1, 1]}),
        ((1, 2, 3, 2, 3), (2, 1, 2, 1, 3), {"groups": 2, **SAME, **NHWC}),
    ],
    "depthwise_conv2d": [
        ((1, 19, 2, 3), (19, 1, 2, 3), {"padding": [0, 1]}),
        ((2, 2, 5, 4), (2, 3, 2, 2), {"dilation": [2, 1], "stride": [2, 2], **NHWC}),
        ((1, 1, 3, 4), (1, 2, 3, 3), SAME),
    ],
    "conv2d_nchwc": [
        ((1, 4, 3, 4), (6, 4, 2, 2), {"padding": [1, 0]}),
        ((1, 4, 4, 3), (6, 2, 2, 1), {"groups": 2, "stride": [2, 1]}),
    ],
    "conv2d_transpose": [
        ((1, 3, 1, 2), (3, 17, 2, 2), {"stride": [2, 2]}),
        (
            (1, 2, 3, 2),
            (2, 2, 3, 3),
            {"stride": [2, 2], "padding": [1, 1], "output_padding": [1, 0]},
        ),
        ((2, 4, 2, 2), (4, 1, 2, 3), {"groups": 2, "dilation": [2, 1], **NHWC}),
        ((1, 2, 2, 3), (2, 1, 2, 1), {"stride": [3, 1], "output_padding": [2, 0]}),
        ((1, 2, 3, 2), (2, 2, 4, 2), {"stride": [2, 1], "padding": [1, 0, 2, 1]}),
        ((1, 2, 3, 2), (2, 1, 3, 2), {"stride": [2, 1], "dilation": [2, 3], "groups": 2}),
        ((1, 1, 2, 2), (1, 2, 3, 1), {"stride": [3, 1], "dilation": [2, 1]}),
    ],
    "conv3d_transpose": [
        ((1, 2, 2, 1, 2), (2, 3, 2, 2, 2), {"stride": [2, 2, 2]}),
        ((1, 2, 2, 2, 2), (2, 1, 3, 1, 2), {"stride": [2, 1, 1], "padding": [1, 0, 0], **NHWC}),
    ],
}


def to_blocked_layout(x, block_size):
    return np.moveaxis(x.reshape(len(x), -1, block_size, *x.shape[2:]), 2, -1)


def make_convolution_case(op, x, weights, attributes):
    groups, static_axes = attributes.get("groups", 1), {1: range(2, weights.ndim)}
    if op == "depthwise_conv2d":
        y = convolve(
            "Conv", x, weights.reshape(-1, 1, *weights.shape[2:]), attributes, len(weights)
        )
        static_axes = {1: (0, 2, 3)}
    else:
        y = convolve(
            "ConvTranspose" if "transpose" in op else "Conv", x, weights, attributes, groups
        )
    if op == "conv2d_nchwc":
        weights = to_blocked_layout(to_blocked_layout(weights, 2).swapaxes(0, 1), 3).swapaxes(0, 1)
        x, y, static_axes = (
            to_blocked_layout(x, 2),
            to_blocked_layout(y, 3),
            {0: [4], 1: range(2, 6)},
        )
    operands = [to_data_format(x, attributes), weights]
    attributes = mark_dynamic_attributes(attributes, "padding", "output_padding")
    return Case(
        op,
        operands,
        to_data_format(y, attributes),
        attributes,
        signed_zeros=False,
        static_axes=static_axes,
    )


def list_convolution_cases():
    for op, variants in CONVOLUTIONS.items():
        for dtype, (shape, filter_shape, attributes) in zip_cyclic(NUMERIC_TYPES, variants):
            x = (sample_with_extremes if dtype in FLOAT_TYPES else sample_small)(dtype, shape)
            yield make_convolution_case(op, x, sample_small(dtype, filter_shape, 1), attributes)
    x, weights = sample_small("f32", (1, 4, 3, 3)), sample_small("f32", (2, 2, 2, 2))
    inferred = make_convolution_case("conv2d", x, weights, {"groups": 2})
    inferred.attributes, inferred.static_axes = {}, {0: [1], 1: range(4)}
    yield inferred


# The input's shape, and the attributes.
POOLS = {
    "pool1d": [
        ((1, 2, 37), {"kernel_size": [3], "stride_size": [2], "padding_size": [1]}),
        (
            (1, 2, 5),
            {"kernel_size": [2], "stride_size": [2], "padding_size": [1], "ceil_mode": True},
        ),
        ((2, 2, 7), {"kernel_size": [3], "adaptive": True}),
        ((1, 2, 3), {"kernel_size": [5], "adaptive": True, **NHWC}),
        ((0, 2, 4), {"kernel_size": [2]}),
    ],
    "pool2d": [
        ((1, 19, 2, 3), {"kernel_size": [2, 2], **NHWC}),
        ((1, 2, 5, 6), {"kernel_size": [2, 3], "stride_size": [2, 2], "ceil_mode": True}),
        ((1, 1, 4, 5), {"kernel_size": [3, 2], "padding_size": [2, 0, 1, 1], "exclusive": False}),
        ((2, 3, 3, 7), {"global_pooling": True}),
        ((1, 2, 5, 4), {"kernel_size": [2, 3], "stride_size": [2, 2], **SAME}),
        ((1, 2, 5, 7), {"kernel_size": [2, 3], "adaptive": True}),
        ((1, 1, 3, 4), {"kernel_size": [2, 2], "padding_algorithm": "SAME_LOWER"}),
    ],
    "pool3d": [
        ((1, 2, 3, 3, 4), {"kernel_size": [2, 2, 2], "padding_size": [1, 0, 0]}),
        ((1, 5, 2, 2, 3), {"global_pooling": True, **NHWC}),
    ],
}


def compute_pooling_weights(shape, attributes):
    """Returns w[*output index, flat input index], each input element's weight in the average."""
    element_count = int(np.prod(shape))
    planes = np.eye(element_count, dtype=np.float32).reshape(1, element_count, *shape)
    if attributes.get("global_pooling"):
        planes = run_onnx_node("GlobalAveragePool", planes)
    elif attributes.get("adaptive"):  # ONNX has no such op.
        for axis, (size, output_size) in enumerate(
            zip(shape, attributes["kernel_size"], strict=True), 2
        ):
            ranges = [
                range(i * size // output_size, -(-(i + 1) * size // output_size))
                for i in range(output_size)
            ]
            planes = np.stack([planes.take(indices, axis).mean(axis) for indices in ranges], axis)
    else:
        planes = run_onnx_node(
            "AveragePool",
            planes,
            kernel_shape=attributes["kernel_size"],
            ceil_mode=int(attributes.get("ceil_mode", False)),
            count_include_pad=int(not attributes.get("exclusive", True)),
            **get_onnx_window_attributes(attributes, len(shape), "stride_size", "padding_size"),
        )
    return np.moveaxis(planes[0], 0, -1)


def make_pool_case(op, x, attributes):
    """ONNX Runtime determines the windows. NumPy, which has every type and keeps NaN, reduces."""
    weights = compute_pooling_weights(x.shape[2:], attributes)
    planes = x.reshape(*x.shape[:2], weights.shape[-1])
    y = np.zeros(x.shape[:2] + weights.shape[:-1], x.dtype)
    is_average = attributes["pool_type"] == "avg"
    for output_index in np.ndindex(weights.shape[:-1]):
        window, divisor = (
            planes[..., weights[output_index] > 0],
            round(1 / weights[output_index].max()),
        )
        y[..., *output_index] = window.sum(-1) / divisor if is_average else window.max(-1)
    attributes = mark_dynamic_attributes(
        attributes, "kernel_size" if attributes.get("adaptive") else "padding_size"
    )
    return Case(
        op,
        [to_data_format(x, attributes)],
        to_data_format(y, attributes),
        attributes,
        int(is_average),
        signed_zeros=False,
    )


def list_pooling_cases():
    for op, variants in POOLS.items():
        for pool_type, types in ("max", ORDERED_TYPES), ("avg", FLOAT_TYPES):
            for dtype, (shape, attributes) in zip_cyclic(types, variants):
                yield make_pool_case(
                    op, sample_with_extremes(dtype, shape), {"pool_type": pool_type, **attributes}
                )


ROUNDINGS = {
    "half_up": "round_prefer_ceil",
    "half_down": "round_prefer_floor",
    "down": "floor",
    "up": "ceil",
}
COORDINATES = ["half_pixel", "asymmetric", "align_corners"]


def make_resize_case(x, shape, mode, coordinates, rounding="half_up", scales=None):
    attributes = {"mode": mode, "coordinates": coordinates, "rounding": rounding}
    target = [None, np.array(shape)] if scales is None else [convert(scales, "f32")]
    source = np.arange(x.size).reshape(x.shape) if mode == "nearest" else x
    y = run_onnx_node(
        "Resize",
        convert(source, "f32"),
        None,
        *target,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=ROUNDINGS[rounding],
    )
    attributes["shape"] = [
        new_size if new_size == old_size else mark_dynamic(new_size)
        for old_size, new_size in zip(x.shape, shape, strict=True)
    ]
    if scales:
        attributes["scales"] = format_tensor(convert(scales, "f64"))
    static_axes = {0: [axis for axis in range(x.ndim) if x.shape[axis] == shape[axis]]}
    if mode == "nearest":
        return Case("resize", [x], x.ravel()[y.astype(int)], attributes, static_axes=static_axes)
    return Case(
        "resize", [x], y.astype(x.dtype), attributes, ulps=16, scale=10, static_axes=static_axes
    )


def list_resize_cases():
    shape_pairs = [
        ((2, 5), (2, 20)),
        ((6, 4), (3, 7)),
        ((3, 9), (3, 1)),
        ((2, 3), (4, 5)),
        ((1, 6), (1, 4)),
    ]
    rules = [(coordinates, rounding) for coordinates in COORDINATES for rounding in ROUNDINGS]
    for i, (dtype, rule) in enumerate(zip_cyclic(ALL_TYPES, rules)):
        input_shape, output_shape = shape_pairs[i % len(shape_pairs)]
        yield make_resize_case(
            sample_with_extremes(dtype, input_shape), output_shape, "nearest", *rule
        )
    yield make_resize_case(
        sample_with_extremes("f32", (2, 5)), (2, 8), "nearest", "asymmetric", "down", [1, 1.75]
    )
    for mode in "linear", "cubic":
        for coordinates, (input_shape, output_shape) in zip(
            COORDINATES, [shape_pairs[1], shape_pairs[0], shape_pairs[3]], strict=True
        ):
            yield make_resize_case(
                sample_small("f32", input_shape), output_shape, mode, coordinates
            )
        yield make_resize_case(
            sample_small("f32", (2, 5)), (2, 8), mode, "half_pixel", scales=[1, 1.75]
        )
        # Doubling needs few enough bits to be exact in f32.
        yield make_resize_case(
            convert(sample_integers((2, 3), 0, 8), "f64"), (2, 6), mode, "half_pixel"
        )
    empty = sample_small("f32", (2, 0))
    yield Case("resize", [sample_small("f32", (2, 3))], empty, {"shape": mark_dynamic([2, 0])})
