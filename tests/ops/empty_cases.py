"""A case for each op, with its result in NumPy. tests/python/empty_axes.py empties each axis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import kiln
from kiln import ops
from tests.ops.reference import detection, elementwise, philox


@dataclass
class Case:
    name: str
    operands: str
    """Such as "ab b3:i64". A letter is an axis that can be empty, and a digit is a fixed size.
    The type is f32 unless given. An i64 operand holds indices that are valid for any size but 0.
    """
    build: Callable
    reference: Callable
    errors: dict = field(default_factory=dict)
    """By axis, a pattern for the error that is expected if the axis is empty."""


def create_case(op, operands, reference, errors=None, **attributes):
    name = "-".join([op, *map(str, attributes.values())])
    return Case(name, operands, partial(getattr(ops, op), **attributes), reference, errors or {})


def list_constant_cases():
    def build(x):
        p, empty = x.program, np.zeros((0, 2), "f")
        return [
            ops.fill_constant(p, "f", x.shape, 7),
            ops.arange(p, "i", x.shape[0], 3, 2),
            ops.dims_tensor(p, np.int64, x.shape),
            x + ops.primitive_const_scalar(p, "f", 2),
            p.constant(empty),
            p.parameter("empty", empty),
        ]

    def reference(x):
        filled, empty = np.full(x.shape, 7, "f"), np.zeros((0, 2), "f")
        return [
            filled,
            np.arange(len(x), dtype="i") * 2 + 3,
            np.array(x.shape),
            x + 2,
            empty,
            empty,
        ]

    yield Case("constants", "ab", build, reference)


def apply_elementwise(function, *operands):
    """With one more element, because np.vectorize rejects an empty array."""
    result = function(*(np.append(x, x.dtype.type(1)) for x in operands))
    return (
        result[:-1].reshape(operands[0].shape).astype("f" if result.dtype == "d" else result.dtype)
    )


def create_elementwise_case(arity, rows):
    """One program for all the rows, each of which is (op, whether it takes f32, NumPy function)."""

    def select_operands(operands, floating):
        return operands[:arity] if floating else operands[arity:]

    return Case(
        f"elementwise-{arity}",
        " ".join(["ab"] * arity + ["ab:i32"] * arity),
        lambda *x: [getattr(ops, op)(*select_operands(x, floating)) for op, floating, _ in rows],
        lambda *x: [apply_elementwise(f, *select_operands(x, floating)) for _, floating, f in rows],
    )


def list_elementwise_cases():
    unary = [(op, "f32" in types, function) for op, types, function in elementwise.EXACT]
    unary += [(op, True, function) for op, given, function, _ in elementwise.ROUNDED if not given]
    unary += [(op, True, np.copy) for op in ("scale", "clip", "dropout_infer")]
    unary += [("relu", True, partial(np.maximum, 0)), ("relu6", True, lambda x: x.clip(0, 6))]
    binary = [(op, "f32" in types, function) for op, types, function in elementwise.BINARY]
    yield create_elementwise_case(1, unary)
    yield create_elementwise_case(2, binary)
    yield create_case("cast", "ab", lambda x: x.astype(np.float16), dtype=np.float16)
    yield create_case("bitcast", "ab", lambda x: x.view(np.int32), dtype=np.int32)
    yield create_case("select", "a1:bool b ab", np.where)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def batchnorm(x, *statistics):
    scale, bias, mean, variance = (each[:, None, None] for each in statistics)
    return (x - mean) * scale / np.sqrt(variance + 1e-5) + bias


def layer_norm(x, scale, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


def list_reduction_cases():
    reductions = {
        "sum": np.sum,
        "prod": np.prod,
        "min": partial(np.min, initial=np.inf),
        "max": partial(np.max, initial=-np.inf),
        "mean": np.mean,
        "any": np.any,
        "all": np.all,
    }
    for name, function in reductions.items():
        yield create_case(f"reduce_{name}", "ab", partial(function, axis=1), axes=[1])
    yield create_case("reduce_sum", "ab", partial(np.sum, axis=0), axes=[0])
    yield create_case("reduce_sum", "ab", np.sum)
    for op in "argmax", "argmin":
        yield create_case(op, "ab", partial(getattr(np, op), axis=1), {"b": "cannot be empty"})
    yield create_case("softmax", "ab", partial(softmax, axis=1))
    for op in "batchnorm", "fused_batchnorm_inference", "fused_meta_batchnorm_inference":
        yield create_case(op, "abcd b b b b", batchnorm)
    yield create_case("layer_norm", "ab b b", layer_norm)


def list_ordering_cases():
    for axis in range(3):
        yield create_case("cumsum", "abc", partial(np.cumsum, axis=axis), axis=axis)
    yield create_case(
        "cumsum", "ab", lambda x: x[:, ::-1].cumsum(1)[:, ::-1] - x, exclusive=True, reverse=True
    )

    def topk(x, k):
        order = np.argsort(-x, 1, kind="stable")[:, :k]
        return [np.take_along_axis(x, order, 1), order]

    yield Case(
        "topk",
        "ac b",
        lambda x, k: ops.topk(x, k.shape[0]),
        lambda x, k: topk(x, len(k)),
        {"c": "k cannot be more"},
    )
    yield Case("sort", "ab", lambda x: ops.topk(x, x.shape[1]), lambda x: topk(x, None))


def list_shape_cases():
    yield create_case("reshape", "ab", np.ravel, shape=[-1])
    yield create_case(
        "reshape", "abc", lambda x: x.reshape(len(x), np.prod(x.shape[1:])), shape=[0, -1]
    )
    yield create_case("transpose", "abc", lambda x: x.transpose(2, 0, 1), order=[2, 0, 1])
    yield Case("concat", "ab ac", lambda *x: ops.concat(x, 1), lambda *x: np.concatenate(x, 1))
    yield Case("stack", "ab ab", lambda *x: ops.stack(x, 1), lambda *x: np.stack(x, 1))
    yield create_case("expand_dims", "ab", lambda x: x[:, None], axes=[1])
    yield create_case("squeeze", "a1b", lambda x: x[:, 0], axes=[1])
    yield Case(
        "broadcast_to",
        "a1 ab",
        lambda x, like: ops.primitive_broadcast_to(x, like.shape),
        lambda x, like: np.broadcast_to(x, like.shape),
    )
    yield Case(
        "tile",
        "ab c",
        lambda x, like: ops.tile(x, [2, like.shape[0]]),
        lambda x, like: np.tile(x, [2, len(like)]),
    )
    yield Case("slice", "ab", *[lambda x: x[1:, ::-2]] * 2)
    yield Case(
        "split",
        "ac b",
        lambda x, like: ops.split(x, [like.shape[0], -1], 1),
        lambda x, like: np.split(x, [len(like)], 1),
        {"c": "must add up"},
    )
    yield create_case("flip", "ab", np.flip, axes=[0, 1])
    for mode in "constant", "reflect", "edge", "wrap":
        errors = {} if mode == "constant" else {"b": "unless mode is constant"}
        reference = partial(np.pad, pad_width=[(0, 0), (1, 2)], mode=mode)
        yield create_case("pad", "ab", reference, errors, before=[0, 1], after=[0, 2], mode=mode)
    yield create_case(
        "layout_transform", "abc4", from_blocked, src_layout="NCW4c", dst_layout="NCW"
    )


def from_blocked(x):
    """From [N, C / c, spatial..., c] to [N, C, spatial...]."""
    return np.moveaxis(x, -1, 2).reshape(len(x), x.shape[1] * x.shape[-1], *x.shape[2:-1])


def add_at(x, key, updates):
    result = x.copy()
    np.add.at(result, key, updates)
    return result


def replace_columns(x, updates):
    result = x.copy()
    result[:, 1::2] = updates
    return result


def list_indexing_cases():
    def by_row(indices):
        return np.arange(len(indices))[:, None], indices

    a, b = ({axis: "out of range"} for axis in "ab")
    yield create_case("gather", "ab c:i64", lambda x, i: x[:, i], b, axis=1)
    yield create_case("gather_elements", "ab ac:i64", lambda x, i: x[by_row(i)], b, axis=1)
    yield create_case("gather_nd", "ab c1:i64", lambda x, i: x[i[:, 0]], a)
    yield Case(
        "one_hot",
        "a:i64 b",
        lambda i, like: ops.one_hot(i, like.shape[0]),
        lambda i, like: (i[:, None] % len(like) == np.arange(len(like))).astype("f"),
    )
    adding = partial(create_case, reduction="add")
    yield adding("scatter", "ab c:i64 ac", lambda x, i, u: add_at(x, np.s_[:, i], u), b, axis=1)
    yield adding(
        "scatter_elements", "ab ac:i64 ac", lambda x, i, u: add_at(x, by_row(i), u), b, axis=1
    )
    yield adding("scatter_nd", "ab c1:i64 cb", lambda x, i, u: add_at(x, i[:, 0], u), a)
    yield create_case(
        "update_slice", "ab a1", replace_columns, starts=[1], ends=[99], axes=[1], strides=[2]
    )


def get_windows(x, sizes, value=0):
    """Adds an axis for each odd window size, after padding an NHWC array to keep its shape."""
    # One more cell than needed lets NumPy take the windows of an empty axis.
    padding = [(0, 0), *((size // 2, size // 2 + 1) for size in sizes), (0, 0)]
    padded = np.pad(x, padding, constant_values=value)
    return sliding_window_view(padded, sizes, range(1, x.ndim - 1))[tuple(map(slice, x.shape))]


def convolve(x, weights):
    taps = "uvw"[: x.ndim - 2]
    return np.einsum(f"...i{taps},oi{taps}->...o", get_windows(x, weights.shape[2:]), weights)


def convolve_depthwise(x, weights):
    return np.einsum("...cuv,cuv->...c", get_windows(x, weights.shape[2:]), weights[:, 0])


def convolve_blocked(x, weights):
    """With a window of 1."""
    return np.einsum("nIxyi,OIio->nOxyo", x, weights[:, :, 0, 0])


def convolve_transposed(x, weights):
    """With a window of 1."""
    return x @ weights.reshape(weights.shape[:2])


def pool_max(x, sizes):
    return get_windows(x, sizes, -np.inf).max(tuple(range(-len(sizes), 0)))


def list_contraction_cases():
    yield create_case("mul", "ab bc", np.matmul)
    yield create_case("mulbias", "ab bc c", lambda a, b, bias: a @ b + bias)
    yield create_case("matmul", "dab dbc", np.matmul)


def list_quantization_cases() -> Iterator[Case]:
    def quantize(x: np.ndarray, scale: np.ndarray, zero: np.ndarray) -> np.ndarray:
        return (np.rint(x / scale) + zero).astype(np.uint8)

    def dequantize_blocks(x: np.ndarray, scale: np.ndarray, zero: np.ndarray) -> np.ndarray:
        return (x.astype("f") - zero) * scale.repeat(2, 1)

    def requantize(x: np.ndarray, multiplier: np.ndarray, zero: np.ndarray) -> np.ndarray:
        return np.rint(x * multiplier + zero).astype(np.int8)

    def unpack_int4(x: np.ndarray) -> np.ndarray:
        return np.stack([x % 16, x // 16], -1).reshape(len(x), 2 * x.shape[1])

    yield create_case("quantize", "ab b b:u8", quantize)
    yield create_case("dequantize", "a4b:i8 a2b :i8", dequantize_blocks, axis=1, block_size=2)
    yield create_case("requantize", "ab:i32 b :i8", requantize)
    yield create_case("unpack_int4", "ab:u8", unpack_int4)
    yield create_case("quantized_matmul", "dab bc", np.matmul)


def list_window_cases():
    """Only the first axis of each window is above 1, which halves the time to compile."""
    create = partial(create_case, data_format="NHWC")
    for rank in 1, 2, 3:
        x, ones = f"a{'def'[:rank]}b", "1" * (rank - 1)
        sizes, padding = [3, 1, 1][:rank], [1, 0, 0][:rank]
        yield create(f"conv{rank}d", f"{x} cb3{ones}", convolve, padding=padding)
        pool = partial(pool_max, sizes=sizes)
        yield create(f"pool{rank}d", x, pool, kernel_size=sizes, padding_size=padding)
        if rank > 1:
            yield create(f"conv{rank}d_transpose", f"{x} bc1{ones}", convolve_transposed)
    yield create("depthwise_conv2d", "ade4 4131", convolve_depthwise, padding=[1, 0])
    yield create_case("conv2d_nchwc", "abde2 cb1122", convolve_blocked)
    mean = partial(np.mean, axis=(1, 2), keepdims=True)
    yield create("pool2d", "adeb", mean, pool_type="avg", global_pooling=True)


def list_resize_cases():
    def interpolate(x, like):
        size, source_size = len(like), x.shape[1]
        coordinates = (np.arange(size) + 0.5) * source_size / size - 0.5
        rows = [np.interp(coordinates, np.arange(source_size), row) for row in x]
        return np.array(rows, "f").reshape(len(x), size)

    yield Case(
        "resize",
        "ab c",
        lambda x, like: ops.resize(x, [x.shape[0], like.shape[0]], "linear"),
        interpolate,
        {"b": "empty axis cannot be enlarged"},
    )


def list_detection_cases():
    def suppress(function, boxes, scores):
        # In ascending order, the coordinates are those of a valid box.
        return function(boxes * np.float32([1, 1, 9, 9]), scores, 0.3, 0.2, 0.0, max_count=4)

    yield Case(
        "non_max_suppression",
        "a1c4 abc",
        partial(suppress, ops.non_max_suppression),
        partial(suppress, detection.suppress_boxes),
    )
    size = {"output_height": 2, "output_width": 1}
    for op, compute_bin in ("roi_align", detection.align_bin), ("roi_pool", detection.pool_bin):
        reference = partial(detection.pool_regions, compute_bin, **size)
        yield create_case(op, "abcd e4 e:i64", reference, {"a": "out of range"}, **size)


def write_array_element(array, element):
    """The package has no function for this op."""
    index = ("index", "int", array.shape[0])
    return kiln._instructions.append("array_write", [array, element], index)[0]


def list_control_cases():
    def branch(x, y, flag):
        return kiln.cond(flag, lambda: [ops.cumsum(x)], lambda: [y])

    def loop(x):
        def body(i, rows):
            return [i + 1, ops.concat([rows, ops.cumsum(x)])]

        return kiln.while_loop(lambda i, _: i < 2, body, [x.program.constant(0), x], [[], [0]])[1]

    def fill(sizes):
        return ops.fill_constant(sizes.program, "f", kiln.dims_of(ops.reduce_sum(sizes, [1])), 1)

    def assert_positive(x):
        kiln._instructions.append("assert_all", [x > 0], ("message", "string", "x <= 0"))
        return x

    def drop_leading_axis(x):
        rank = x.program.constant(np.int64(2))
        return kiln._instructions.append("set_output_rank", [ops.expand_dims(x, [0]), rank])

    def unique(x):
        return list(np.unique(x.ravel(), True, True, True))

    yield Case("if", "ab cd :bool", branch, lambda x, y, flag: x.cumsum(1) if flag else y)
    yield Case("while", "ab", loop, lambda x: np.concatenate([x, x.cumsum(1), x.cumsum(1)]))
    yield Case("dims_of", "2a:i32", fill, lambda sizes: np.ones(sizes.sum(1), "f"))
    yield Case("assert_all", "ab", assert_positive, np.copy)
    yield Case("set_output_rank", "ab", drop_leading_axis, np.copy)
    yield Case("check_indices", "ab:i32", lambda x: ops.check_indices(x, 4), np.copy)
    yield create_case("nonzero", "ab:bool", np.argwhere)
    yield Case("masked_select", "ab ab:bool", kiln.masked_select, lambda x, mask: x[mask])
    yield Case("unique", "ab:i32", kiln.unique, unique)
    yield Case("array_write", "ab b", write_array_element, lambda x, y: np.vstack([x, y]))


def list_random_cases():
    key = [1, 2, 3]

    def build(x):
        constant_key = x.program.constant(np.array(key))
        return [
            ops.random_bits(constant_key, "i", x.shape),
            ops.random_uniform(constant_key, "f", x.shape),
            ops.random_normal(constant_key, "f", x.shape),
            ops.random_uniform(ops.random_key(x.program), "f", x.shape) < 1,
        ]

    def reference(x):
        results = [
            philox.generate_words(key, x.size).view("i"),
            philox.generate_uniform(key, x.size),
            philox.generate_normal(key, x.size),
            np.ones(x.size, bool),
        ]
        return [y.reshape(x.shape) for y in results]

    yield Case("random", "ab", build, reference)


def list_fourier_cases():
    def transform(x):
        """As a matrix product, because NumPy's FFT rejects a length of 0."""
        indices = np.arange(x.shape[1])
        y = x @ np.exp(-2j * np.pi * np.outer(indices, np.arange(len(indices) + 1)) / len(indices))
        return np.stack([y.real, y.imag], -1).astype("f")

    yield create_case("fft", "ab2", lambda x: transform(x @ [1, 1j])[:, :-1])
    yield create_case("rfft", "ab", lambda x: transform(x)[:, : x.shape[1] // 2 + 1])
    yield Case("irfft", "ab", lambda x: ops.irfft(ops.rfft(x), x.shape[1]), np.copy)


CASES = [
    *list_constant_cases(),
    *list_elementwise_cases(),
    *list_reduction_cases(),
    *list_ordering_cases(),
    *list_shape_cases(),
    *list_indexing_cases(),
    *list_contraction_cases(),
    *list_quantization_cases(),
    *list_window_cases(),
    *list_resize_cases(),
    *list_fourier_cases(),
    *list_random_cases(),
    *list_detection_cases(),
    *list_control_cases(),
]
