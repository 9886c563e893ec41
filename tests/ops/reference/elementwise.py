"""Elementwise ops and constants, from NumPy. Floats are computed in a wider type."""

import math

import numpy as np

from .cases import (
    ALL_TYPES,
    BITWISE_TYPES,
    FLOAT_TYPES,
    INF,
    INTEGER_TYPES,
    NAN,
    NUMERIC_TYPES,
    NUMPY_TYPES,
    ORDERED_TYPES,
    Case,
    convert,
    format_tensor,
    get_type_name,
    mark_dynamic,
    sample_small,
    sample_with_extremes,
    widen_half,
    zip_cyclic,
)

LENGTH = 139  # Two 64-byte vectors of i8, and a remainder.


def get_integer_edge_values(dtype):
    limits = np.iinfo(NUMPY_TYPES[dtype])
    return convert([0, 1, -1, 2, -7, limits.bits - 1, limits.bits, limits.min, limits.max], dtype)


def get_edge_values(dtype):
    if dtype in BITWISE_TYPES:
        return convert([0, 1, 1], dtype) if dtype == "bool" else get_integer_edge_values(dtype)
    limits = np.finfo(np.float32 if dtype == "bf16" else NUMPY_TYPES[dtype])
    below_half, last_odd = 0.5 - limits.eps / 4, 1 / limits.eps + 1
    special = [0, -0.0, INF, -INF, NAN, limits.max, limits.smallest_subnormal, below_half, last_odd]
    return convert([*special, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, -0.3, 1e-4, 7, -20, 80], dtype)


def get_edge_value_pairs(dtype):
    """Returns two arrays that together hold the Cartesian product of the edge values of `dtype`."""
    floats = [0, -0.0, INF, -INF, NAN, 1, -7, 2, -0.5]
    values = convert(floats, dtype) if dtype in FLOAT_TYPES else get_edge_values(dtype)
    return [np.resize(grid, LENGTH) for grid in np.meshgrid(values, values)]


def apply_in_long_double(function, *operands):
    dtype = operands[0].dtype
    if get_type_name(operands[0]) not in FLOAT_TYPES:
        return function(*operands)
    result = np.asarray(function(*(x.astype(np.longdouble) for x in operands)))
    return result if result.dtype == bool else result.astype(dtype)


def skip_integers(function):
    return lambda x: function(x) if x.dtype.kind == "f" else x


def round_half_away(x):
    return np.trunc(x + np.copysign(0.5, x))


def erf(x):
    return np.vectorize(math.erf)(x.astype(float))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def tanh_gelu(x):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


EXACT = [
    ("assign", ALL_TYPES, np.copy),
    ("primitive_identity", ALL_TYPES, np.copy),
    ("primitive_negative", NUMERIC_TYPES, np.negative),
    ("primitive_abs", NUMERIC_TYPES, np.abs),
    ("primitive_sign", NUMERIC_TYPES, lambda x: np.where(x == 0, x, np.sign(x))),
    ("primitive_floor", NUMERIC_TYPES, skip_integers(np.floor)),
    ("primitive_ceil", NUMERIC_TYPES, skip_integers(np.ceil)),
    ("primitive_trunc", NUMERIC_TYPES, skip_integers(np.trunc)),
    (
        "primitive_round",
        NUMERIC_TYPES,
        skip_integers(lambda x: apply_in_long_double(round_half_away, x)),
    ),
    ("round_even", NUMERIC_TYPES, skip_integers(np.rint)),
    ("primitive_sqrt", FLOAT_TYPES, np.sqrt),
    ("primitive_isnan", NUMERIC_TYPES, np.isnan),
    ("primitive_isfinite", NUMERIC_TYPES, np.isfinite),
    ("primitive_isinf", NUMERIC_TYPES, np.isinf),
    ("primitive_bitwise_not", BITWISE_TYPES, np.invert),
    ("primitive_logical_not", ORDERED_TYPES, np.logical_not),
]

SAME_NAME_IN_NUMPY = ["exp", "log", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
SAME_NAME_IN_NUMPY += ["asin", "acos", "atan", "asinh", "acosh", "atanh"]

# (op, attributes, function, scale). `scale` is the magnitude of the terms that cancel, which bounds
# the accuracy near 0.
ROUNDED = [
    *((f"primitive_{name}", {}, getattr(np, name), 0) for name in SAME_NAME_IN_NUMPY),
    ("primitive_rsqrt", {}, lambda x: 1 / np.sqrt(x), 0),
    ("primitive_erf", {}, erf, 0),
    ("erfc", {}, lambda x: np.vectorize(math.erfc)(x.astype(float)), 0),
    ("sigmoid", {}, sigmoid, 0),
    ("silu", {}, lambda x: x * sigmoid(x), 0),
    ("gelu", {}, lambda x: x * (1 + erf(x / np.sqrt(2))) / 2, 1),
    ("gelu", {"approximate": True}, tanh_gelu, 1),
    ("leaky_relu", {}, lambda x: np.where(x < 0, x / 100, x), 0),
    ("leaky_relu", {"slope": -1.5}, lambda x: np.where(x < 0, -1.5 * x, x), 0),
    ("hard_swish", {}, lambda x: x * np.clip(x + 3, 0, 6) / 6, 0),
    ("hard_sigmoid", {}, lambda x: np.clip(x / 5 + 0.5, 0, 1), 0.5),
    ("hard_sigmoid", {"slope": -0.25, "offset": 1}, lambda x: np.clip(1 - x / 4, 0, 1), 0),
    ("dropout_infer", {"dropout_prob": 0.25}, lambda x: x * 0.75, 0),
]


def list_unary_cases():
    for dtype in ALL_TYPES:
        x = np.resize(get_edge_values(dtype), LENGTH)
        for op, types, function in EXACT:
            if dtype in types:
                yield Case(op, [x], function(x))
        if dtype in NUMERIC_TYPES:
            yield from list_clamp_and_scale_cases(x)
        for op, attributes, function, scale in ROUNDED if dtype in FLOAT_TYPES else []:
            yield Case(op, [x], apply_in_long_double(function, x), attributes, ulps=4, scale=scale)
    for shape in [(), (0,), (2, 0, 3)]:
        x = sample_small("f32", shape)
        yield Case("primitive_exp", [x], apply_in_long_double(np.exp, x), ulps=4)
        yield Case("primitive_isinf", [convert(x, "i32")], np.isinf(x))
    x = get_edge_values("f32")
    upscale_attributes = {"dropout_prob": 0.5, "dropout_implementation": "upscale_in_train"}
    yield Case("dropout_infer", [x], x, upscale_attributes)
    yield Case("scale", [x], (x + 1) * -2, {"scale": -2, "bias": 1, "bias_after_scale": False})
    yield Case("clip", [x], np.clip(x, 3, 2), {"low": 3, "high": 2})
    for x in get_edge_values("f64"), get_edge_values("i64"):
        yield Case("clip", [x], np.minimum(x, 2), {"high": 2})


def list_clamp_and_scale_cases(x):
    yield Case("relu", [x], np.maximum(x, 0), signed_zeros=False)
    yield Case("relu6", [x], np.clip(x, 0, 6), signed_zeros=False)
    yield Case("clip", [x], np.clip(x, 1, 7), {"low": 1, "high": 7})
    yield Case("scale", [x], x * 4 + 3, {"scale": 4, "bias": 3})


def cast_saturating(x, dtype):
    x = widen_half(x)
    if x.dtype.kind != "f" or dtype not in INTEGER_TYPES:
        return convert(x, dtype)
    limits = np.iinfo(NUMPY_TYPES[dtype])
    return convert(np.clip(np.nan_to_num(x.astype(np.longdouble)), limits.min, limits.max), dtype)


def list_cast_cases():
    edges = [127.5, -129, 255.5, 257, 259, 2049, 32768, 65519, 65520, 2.0**31, 2.0**63, -(2.0**63)]
    for source in ALL_TYPES:
        x = get_edge_values(source)
        x = np.resize(
            x if source in BITWISE_TYPES else np.append(x, convert(edges, source)), LENGTH
        )
        for dtype in ALL_TYPES:
            yield Case("cast", [x], cast_saturating(x, dtype), {"dtype": dtype})
            if np.dtype(NUMPY_TYPES[dtype]).itemsize == x.itemsize:
                bits = x != 0 if dtype == "bool" else x.view(NUMPY_TYPES[dtype])
                yield Case("bitcast", [x], bits, {"dtype": dtype})


def wrap_integer_function(function):
    """Lifts a `function` of unbounded integers to arrays, wrapping around on overflow."""

    def apply(a, b):
        results = [function(int(p), int(q)) % 2**64 for p, q in np.broadcast(a, b)]
        return np.array(results, np.uint64).astype(a.dtype).reshape(np.broadcast(a, b).shape)

    return apply


def divide(a, b):
    truncated = wrap_integer_function(
        lambda p, q: q and abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1)
    )
    return a / b if a.dtype.kind == "f" else truncated(a, b)


def power(a, b):
    truncated = wrap_integer_function(
        lambda p, q: pow(p, abs(q), 2**64) if q >= 0 or abs(p) == 1 else 0
    )
    return a**b if a.dtype.kind == "f" else truncated(a, b)


def floor_divide(a, b):
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


AXIS_BROADCAST_OPS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": divide}
COMPARISONS = ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
COMPARISONS += ["logical_and", "logical_or", "logical_xor"]

BINARY = [
    ("add", NUMERIC_TYPES, np.add),
    ("multiply", NUMERIC_TYPES, np.multiply),
    ("primitive_subtract", NUMERIC_TYPES, np.subtract),
    ("primitive_divide", NUMERIC_TYPES, divide),
    *(
        (f"elementwise_{name}", NUMERIC_TYPES, function)
        for name, function in AXIS_BROADCAST_OPS.items()
    ),
    ("primitive_mod", NUMERIC_TYPES, np.fmod),
    ("primitive_floor_divide", NUMERIC_TYPES, floor_divide),
    ("exact_floor_divide", NUMERIC_TYPES, np.floor_divide),
    ("primitive_floor_mod", NUMERIC_TYPES, np.mod),
    ("primitive_power", NUMERIC_TYPES, power),
    ("primitive_max", ORDERED_TYPES, np.maximum),
    ("primitive_min", ORDERED_TYPES, np.minimum),
    *((f"primitive_{name}", ORDERED_TYPES, getattr(np, name)) for name in COMPARISONS),
    *(
        (f"primitive_bitwise_{n}", BITWISE_TYPES, getattr(np, f"bitwise_{n}"))
        for n in ["and", "or", "xor"]
    ),
    ("primitive_left_shift", INTEGER_TYPES, np.left_shift),
    ("primitive_right_shift", INTEGER_TYPES, np.right_shift),
    ("atan2", FLOAT_TYPES, np.arctan2),
]


def list_binary_cases():
    for op, types, function in BINARY:
        ulps = 4 if function in (power, np.arctan2) else 0
        signed_zeros = function not in (np.maximum, np.minimum)
        for a, b in map(get_edge_value_pairs, types):
            yield Case(
                op,
                [a, b],
                apply_in_long_double(function, a, b),
                ulps=ulps,
                signed_zeros=signed_zeros,
            )
    yield from list_scalar_operand_cases()
    yield from list_broadcast_cases()


def list_scalar_operand_cases():
    """A constant second operand enables strength reduction in the generated code."""
    variants = [
        ("primitive_divide", divide, NUMERIC_TYPES, [7, -1, 0, 4]),
        ("primitive_floor_mod", np.mod, NUMERIC_TYPES, [4, -7, 0]),
        ("exact_floor_divide", np.floor_divide, FLOAT_TYPES, [0.1, 0.1, -3, 0]),
        ("primitive_power", power, FLOAT_TYPES, [2, 2, 0.5, 0.5, -1, 0, 3]),
        ("primitive_power", power, INTEGER_TYPES, [2, -1, 0]),
        ("primitive_right_shift", np.right_shift, INTEGER_TYPES, [3, 64, -1]),
    ]
    for op, function, types, scalars in variants:
        for dtype, scalar in zip_cyclic(types, scalars):
            a, b = np.resize(get_edge_values(dtype), LENGTH), convert(scalar, dtype)
            y = apply_in_long_double(function, a, np.full_like(a, b))
            yield Case(op, [a, b], y, ulps=4 if function is power else 0)


def list_broadcast_cases():
    shapes = [((3, 1), (19,)), ((), (19,)), ((), ()), ((2, 0), (1,)), ((2, 1, 3), (4, 1))]
    for dtype, (first, second) in zip_cyclic(["f32", "i32", "i8"], shapes):
        a, b = sample_small(dtype, first), sample_small(dtype, second, 1)
        yield Case("primitive_floor_mod", [a, b], np.mod(a, b))
        yield Case("primitive_floor_divide", [a, b], floor_divide(a, b))
    for axis, (name, function) in zip([0, 1, 2, 1], AXIS_BROADCAST_OPS.items(), strict=True):
        a = sample_small("f32", (2, 3, 5))
        b = sample_small("f32", a.shape[axis : axis + 1], 1)
        result = function(a, b.reshape(-1, *[1] * (2 - axis)))
        yield Case(f"elementwise_{name}", [a, b], result, {"axis": axis})
    shapes = [[(67,)] * 3, [(2, 1), (19,), ()], [(), (), ()], [(0,), (1,), (3, 1)], [(67,), (), ()]]
    for dtype, (first, second, third) in zip_cyclic(ALL_TYPES, shapes):
        operands = [
            sample_small("bool", first),
            sample_with_extremes(dtype, second),
            sample_with_extremes(dtype, third, 1),
        ]
        yield Case("select", operands, np.where(*operands))


def list_constant_cases():
    for dtype, shape in zip_cyclic(ALL_TYPES, [(2, 19), (), (0, 3), (1,)]):
        x = sample_with_extremes(dtype, shape)
        yield Case("constant", [], x, {"value": format_tensor(x)})
        yield Case("parameter", [], x, {"name": dtype, "value": format_tensor(x)})
        fill_attributes = {"dtype": dtype, "shape": mark_dynamic(shape), "value": 2.5}
        yield Case("fill_constant", [], convert(np.full(shape, 2.5), dtype), fill_attributes)
        yield Case("primitive_const_scalar", [], convert(1, dtype), {"dtype": dtype, "value": 1})
        sizes = [3, 0, 100][: len(shape) + 1]
        dims_attributes = {"dtype": dtype, "values": mark_dynamic(sizes)}
        yield Case("dims_tensor", [], convert(sizes, dtype), dims_attributes)
    yield Case("dims_tensor", [], convert([], "i64"), {"dtype": "i64", "values": []})
    texts = [("f32", "inf"), ("f64", "-inf"), ("f16", "nan"), ("f32", "-0"), ("f64", "1e-3")]
    for dtype, text in [*texts, ("i32", "-7.9"), ("i64", "1e3"), ("i64", "9007199254740993")]:
        result = convert([int(text) if text.isdigit() else float(text)], dtype)
        fill_attributes = {"dtype": dtype, "shape": [1], "value": 5, "str_value": text}
        yield Case("fill_constant", [], result, fill_attributes)
    ranges = [(19, 0.1, 0.7), (19, 0, 1), (140, 0, 1), (70, 5, -3), (0, 1, 1), (1, 4, 2)]
    for dtype, (count, start, step) in zip(NUMERIC_TYPES, [*ranges, (19, 2**40, 3)], strict=True):
        attributes = {"dtype": dtype, "count": mark_dynamic(count), "start": start, "step": step}
        yield Case("arange", [], convert(np.arange(count) * step + start, dtype), attributes)
