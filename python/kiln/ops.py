"""A function for each op. An operand may be a number or an array, if another is a Var.

Written by `./dev generate` from the table in ops/: edit that table, not this file.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kiln._instructions import append, append_to

if TYPE_CHECKING:
    from kiln._program import Program
    from kiln._values import Operand, Size, Var


def fill_constant(
    program: Program, dtype: DTypeLike, shape: Sequence[Size], value: float = 0, str_value: str = ""
) -> Var:
    """See kiln_fill_constant in kiln/special_ops.h."""
    return append_to(
        program,
        "fill_constant",
        [],
        ("dtype", "dtype", dtype),
        ("shape", "ints", shape),
        ("value", "real", value),
        ("str_value", "string", str_value),
    )[0]


def primitive_const_scalar(program: Program, dtype: DTypeLike, value: float) -> Var:
    """See kiln_primitive_const_scalar in kiln/special_ops.h."""
    return append_to(
        program, "primitive_const_scalar", [], ("dtype", "dtype", dtype), ("value", "real", value)
    )[0]


def arange(
    program: Program, dtype: DTypeLike, count: Size, start: float = 0, step: float = 1
) -> Var:
    """start, start + step, and so on: `count` elements."""
    return append_to(
        program,
        "arange",
        [],
        ("dtype", "dtype", dtype),
        ("count", "int", count),
        ("start", "real", start),
        ("step", "real", step),
    )[0]


def dims_tensor(program: Program, dtype: DTypeLike, values: Sequence[Size]) -> Var:
    """A vector of sizes, which may be dynamic. It gives a shape as a tensor."""
    return append_to(
        program, "dims_tensor", [], ("dtype", "dtype", dtype), ("values", "ints", values)
    )[0]


def assign(x: Operand) -> Var:
    """x itself."""
    return append("assign", [x])[0]


def primitive_identity(x: Operand) -> Var:
    """x itself."""
    return append("primitive_identity", [x])[0]


def primitive_negative(x: Operand) -> Var:
    """-x"""
    return append("primitive_negative", [x])[0]


def primitive_abs(x: Operand) -> Var:
    """|x|"""
    return append("primitive_abs", [x])[0]


def primitive_sign(x: Operand) -> Var:
    """-1, 0 or 1; NaN stays NaN."""
    return append("primitive_sign", [x])[0]


def primitive_floor(x: Operand) -> Var:
    """Rounds down."""
    return append("primitive_floor", [x])[0]


def primitive_ceil(x: Operand) -> Var:
    """Rounds up."""
    return append("primitive_ceil", [x])[0]


def primitive_trunc(x: Operand) -> Var:
    """Rounds towards zero."""
    return append("primitive_trunc", [x])[0]


def primitive_round(x: Operand) -> Var:
    """Rounds halves away from zero."""
    return append("primitive_round", [x])[0]


def round_even(x: Operand) -> Var:
    """Rounds halves to the even neighbour."""
    return append("round_even", [x])[0]


def primitive_sqrt(x: Operand) -> Var:
    """The square root."""
    return append("primitive_sqrt", [x])[0]


def primitive_rsqrt(x: Operand) -> Var:
    """1 / sqrt(x)"""
    return append("primitive_rsqrt", [x])[0]


def primitive_exp(x: Operand) -> Var:
    """e to the power x."""
    return append("primitive_exp", [x])[0]


def primitive_erf(x: Operand) -> Var:
    """The error function."""
    return append("primitive_erf", [x])[0]


def erfc(x: Operand) -> Var:
    """1 - erf(x), with full relative accuracy where erf(x) is close to 1."""
    return append("erfc", [x])[0]


def primitive_log(x: Operand) -> Var:
    """The natural logarithm."""
    return append("primitive_log", [x])[0]


def primitive_log2(x: Operand) -> Var:
    """The logarithm to base 2."""
    return append("primitive_log2", [x])[0]


def primitive_log10(x: Operand) -> Var:
    """The logarithm to base 10."""
    return append("primitive_log10", [x])[0]


def primitive_sin(x: Operand) -> Var:
    """The sine."""
    return append("primitive_sin", [x])[0]


def primitive_cos(x: Operand) -> Var:
    """The cosine."""
    return append("primitive_cos", [x])[0]


def primitive_tan(x: Operand) -> Var:
    """The tangent."""
    return append("primitive_tan", [x])[0]


def primitive_sinh(x: Operand) -> Var:
    """The hyperbolic sine."""
    return append("primitive_sinh", [x])[0]


def primitive_cosh(x: Operand) -> Var:
    """The hyperbolic cosine."""
    return append("primitive_cosh", [x])[0]


def primitive_tanh(x: Operand) -> Var:
    """The hyperbolic tangent."""
    return append("primitive_tanh", [x])[0]


def primitive_asin(x: Operand) -> Var:
    """The inverse of sin."""
    return append("primitive_asin", [x])[0]


def primitive_acos(x: Operand) -> Var:
    """The inverse of cos."""
    return append("primitive_acos", [x])[0]


def primitive_atan(x: Operand) -> Var:
    """The inverse of tan."""
    return append("primitive_atan", [x])[0]


def primitive_asinh(x: Operand) -> Var:
    """The inverse of sinh."""
    return append("primitive_asinh", [x])[0]


def primitive_acosh(x: Operand) -> Var:
    """The inverse of cosh."""
    return append("primitive_acosh", [x])[0]


def primitive_atanh(x: Operand) -> Var:
    """The inverse of tanh."""
    return append("primitive_atanh", [x])[0]


def primitive_isnan(x: Operand) -> Var:
    """Whether x is NaN."""
    return append("primitive_isnan", [x])[0]


def primitive_isfinite(x: Operand) -> Var:
    """Whether x is finite."""
    return append("primitive_isfinite", [x])[0]


def primitive_isinf(x: Operand) -> Var:
    """Whether x is infinite."""
    return append("primitive_isinf", [x])[0]


def primitive_bitwise_not(x: Operand) -> Var:
    """~x"""
    return append("primitive_bitwise_not", [x])[0]


def primitive_logical_not(x: Operand) -> Var:
    """Whether x is 0."""
    return append("primitive_logical_not", [x])[0]


def scale(x: Operand, scale: float = 1, bias: float = 0, bias_after_scale: bool = True) -> Var:
    """scale * x + bias, or scale * (x + bias). For integers, `scale` and `bias` must be
    integers.
    """
    return append(
        "scale",
        [x],
        ("scale", "real", scale),
        ("bias", "real", bias),
        ("bias_after_scale", "bool", bias_after_scale),
    )[0]


def clip(x: Operand, low: float = -inf, high: float = inf) -> Var:
    """min(max(x, low), high). An infinite bound is no bound."""
    return append("clip", [x], ("low", "real", low), ("high", "real", high))[0]


def cast(x: Operand, dtype: DTypeLike) -> Var:
    """Integers wrap. Floats become integers by truncating and saturating, with NaN giving 0. A
    cast to f16 or bf16 rounds to f32 first.
    """
    return append("cast", [x], ("dtype", "dtype", dtype))[0]


def add(a: Operand, b: Operand) -> Var:
    """a + b"""
    return append("add", [a, b])[0]


def multiply(a: Operand, b: Operand) -> Var:
    """a * b"""
    return append("multiply", [a, b])[0]


def elementwise_add(a: Operand, b: Operand, axis: Size = -1) -> Var:
    """a + b, with b's first axis at a's `axis`. With -1, their last axes are aligned."""
    return append("elementwise_add", [a, b], ("axis", "int", axis))[0]


def elementwise_sub(a: Operand, b: Operand, axis: Size = -1) -> Var:
    """a - b, aligned as in elementwise_add."""
    return append("elementwise_sub", [a, b], ("axis", "int", axis))[0]


def elementwise_mul(a: Operand, b: Operand, axis: Size = -1) -> Var:
    """a * b, aligned as in elementwise_add."""
    return append("elementwise_mul", [a, b], ("axis", "int", axis))[0]


def elementwise_div(a: Operand, b: Operand, axis: Size = -1) -> Var:
    """a / b, aligned as in elementwise_add."""
    return append("elementwise_div", [a, b], ("axis", "int", axis))[0]


def primitive_subtract(a: Operand, b: Operand) -> Var:
    """a - b"""
    return append("primitive_subtract", [a, b])[0]


def primitive_divide(a: Operand, b: Operand) -> Var:
    """a / b. Integers truncate."""
    return append("primitive_divide", [a, b])[0]


def primitive_mod(a: Operand, b: Operand) -> Var:
    """The remainder that has a's sign, as C's % and fmod give."""
    return append("primitive_mod", [a, b])[0]


def primitive_floor_divide(a: Operand, b: Operand) -> Var:
    """floor(a / b)"""
    return append("primitive_floor_divide", [a, b])[0]


def exact_floor_divide(a: Operand, b: Operand) -> Var:
    """The floor of the unrounded quotient, as Python's // gives: 9 for 1 and 0.1."""
    return append("exact_floor_divide", [a, b])[0]


def primitive_floor_mod(a: Operand, b: Operand) -> Var:
    """The remainder that has b's sign."""
    return append("primitive_floor_mod", [a, b])[0]


def primitive_power(a: Operand, b: Operand) -> Var:
    """a to the power b. For integers, a negative power is truncated."""
    return append("primitive_power", [a, b])[0]


def primitive_max(a: Operand, b: Operand) -> Var:
    """The maximum of a and b."""
    return append("primitive_max", [a, b])[0]


def primitive_min(a: Operand, b: Operand) -> Var:
    """The minimum of a and b."""
    return append("primitive_min", [a, b])[0]


def primitive_less(a: Operand, b: Operand) -> Var:
    """a < b"""
    return append("primitive_less", [a, b])[0]


def primitive_less_equal(a: Operand, b: Operand) -> Var:
    """a <= b"""
    return append("primitive_less_equal", [a, b])[0]


def primitive_greater(a: Operand, b: Operand) -> Var:
    """a > b"""
    return append("primitive_greater", [a, b])[0]


def primitive_greater_equal(a: Operand, b: Operand) -> Var:
    """a >= b"""
    return append("primitive_greater_equal", [a, b])[0]


def primitive_equal(a: Operand, b: Operand) -> Var:
    """a == b"""
    return append("primitive_equal", [a, b])[0]


def primitive_not_equal(a: Operand, b: Operand) -> Var:
    """a != b"""
    return append("primitive_not_equal", [a, b])[0]


def primitive_logical_and(a: Operand, b: Operand) -> Var:
    """Whether neither is 0."""
    return append("primitive_logical_and", [a, b])[0]


def primitive_logical_or(a: Operand, b: Operand) -> Var:
    """Whether either is not 0."""
    return append("primitive_logical_or", [a, b])[0]


def primitive_logical_xor(a: Operand, b: Operand) -> Var:
    """Whether exactly one is 0."""
    return append("primitive_logical_xor", [a, b])[0]


def primitive_bitwise_and(a: Operand, b: Operand) -> Var:
    """a & b"""
    return append("primitive_bitwise_and", [a, b])[0]


def primitive_bitwise_or(a: Operand, b: Operand) -> Var:
    """a | b"""
    return append("primitive_bitwise_or", [a, b])[0]


def primitive_bitwise_xor(a: Operand, b: Operand) -> Var:
    """a ^ b"""
    return append("primitive_bitwise_xor", [a, b])[0]


def primitive_left_shift(a: Operand, b: Operand) -> Var:
    """a << b"""
    return append("primitive_left_shift", [a, b])[0]


def primitive_right_shift(a: Operand, b: Operand) -> Var:
    """a >> b, keeping the sign."""
    return append("primitive_right_shift", [a, b])[0]


def atan2(a: Operand, b: Operand) -> Var:
    """The angle of the point (b, a)."""
    return append("atan2", [a, b])[0]


def select(condition: Operand, a: Operand, b: Operand) -> Var:
    """a where the bool `condition` holds, and b elsewhere."""
    return append("select", [condition, a, b], roles="bxx")[0]


def relu(x: Operand) -> Var:
    """max(x, 0)"""
    return append("relu", [x])[0]


def relu6(x: Operand) -> Var:
    """x clamped to [0, 6]."""
    return append("relu6", [x])[0]


def leaky_relu(x: Operand, slope: float = 0.01) -> Var:
    """x, or slope * x where x is negative."""
    return append("leaky_relu", [x], ("slope", "real", slope))[0]


def sigmoid(x: Operand) -> Var:
    """1 / (1 + exp(-x))"""
    return append("sigmoid", [x])[0]


def silu(x: Operand) -> Var:
    """x * sigmoid(x)"""
    return append("silu", [x])[0]


def hard_sigmoid(x: Operand, slope: float = 0.2, offset: float = 0.5) -> Var:
    """slope * x + offset, clamped to [0, 1]."""
    return append("hard_sigmoid", [x], ("slope", "real", slope), ("offset", "real", offset))[0]


def hard_swish(x: Operand) -> Var:
    """x * relu6(x + 3) / 6"""
    return append("hard_swish", [x])[0]


def gelu(x: Operand, approximate: bool = False) -> Var:
    """x * (1 + erf(x / sqrt(2))) / 2, or its usual approximation by tanh."""
    return append("gelu", [x], ("approximate", "bool", approximate))[0]


def dropout_infer(
    x: Operand,
    dropout_prob: float = 0,
    dropout_implementation: Literal[
        "downgrade_in_infer", "upscale_in_train"
    ] = "downgrade_in_infer",
) -> Var:
    """See kiln_dropout_infer in kiln/special_ops.h."""
    return append(
        "dropout_infer",
        [x],
        ("dropout_prob", "real", dropout_prob),
        ("dropout_implementation", "string", dropout_implementation),
    )[0]


def reduce_sum(x: Operand, axes: Sequence[Size] = (), keep_dim: bool = False) -> Var:
    """The sum over the axes. In every reduction, no axes means all of them."""
    return append("reduce_sum", [x], ("axes", "ints", axes), ("keep_dim", "bool", keep_dim))[0]


def reduce_prod(x: Operand, axes: Sequence[Size] = (), keep_dim: bool = False) -> Var:
    """The product."""
    return append("reduce_prod", [x], ("axes", "ints", axes), ("keep_dim", "bool", keep_dim))[0]


def reduce_min(x: Operand, axes: Sequence[Size] = (), keep_dim: bool = False) -> Var:
    """The minimum; for no elements, the type's highest value."""
    return append("reduce_min", [x], ("axes", "ints", axes), ("keep_dim", "bool", keep_dim))[0]


def reduce_max(x: Operand, axes: Sequence[Size] = (), keep_dim: bool = False) -> Var:
    """The maximum; for no elements, the type's lowest value."""
    return append("reduce_max", [x], ("axes", "ints", axes), ("keep_dim", "bool", keep_dim))[0]


def reduce_mean(x: Operand, axes: Sequence[Size] = (), keep_dim: bool = False) -> Var:
    """The mean."""
    return append("reduce_mean", [x], ("axes", "ints", axes), ("keep_dim", "bool", keep_dim))[0]


def reduce_any(x: Operand, axes: Sequence[Size] = (), keep_dim: bool = False) -> Var:
    """Whether any is not 0."""
    return append("reduce_any", [x], ("axes", "ints", axes), ("keep_dim", "bool", keep_dim))[0]


def reduce_all(x: Operand, axes: Sequence[Size] = (), keep_dim: bool = False) -> Var:
    """Whether none is 0."""
    return append("reduce_all", [x], ("axes", "ints", axes), ("keep_dim", "bool", keep_dim))[0]


def argmax(x: Operand, axis: Size = -1, keep_dim: bool = False) -> Var:
    """The i64 index of the first maximum, or of the first NaN. The axis cannot be empty."""
    return append("argmax", [x], ("axis", "int", axis), ("keep_dim", "bool", keep_dim))[0]


def argmin(x: Operand, axis: Size = -1, keep_dim: bool = False) -> Var:
    """As argmax, for the minimum."""
    return append("argmin", [x], ("axis", "int", axis), ("keep_dim", "bool", keep_dim))[0]


def softmax(x: Operand, axis: Size = -1) -> Var:
    """exp(x), divided by its sum along the axis."""
    return append("softmax", [x], ("axis", "int", axis))[0]


def batchnorm(
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    epsilon: float = 1e-05,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_batchnorm in kiln/special_ops.h."""
    return append(
        "batchnorm",
        [x, scale, bias, mean, variance],
        ("epsilon", "real", epsilon),
        ("data_format", "string", data_format),
    )[0]


def fused_batchnorm_inference(
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    epsilon: float = 1e-05,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_fused_batchnorm_inference in kiln/special_ops.h."""
    return append(
        "fused_batchnorm_inference",
        [x, scale, bias, mean, variance],
        ("epsilon", "real", epsilon),
        ("data_format", "string", data_format),
    )[0]


def fused_meta_batchnorm_inference(
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    epsilon: float = 1e-05,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_fused_meta_batchnorm_inference in kiln/special_ops.h."""
    return append(
        "fused_meta_batchnorm_inference",
        [x, scale, bias, mean, variance],
        ("epsilon", "real", epsilon),
        ("data_format", "string", data_format),
    )[0]


def layer_norm(
    x: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    begin_axis: Size = -1,
    epsilon: float = 1e-05,
) -> Var:
    """See kiln_layer_norm in kiln/special_ops.h."""
    return append(
        "layer_norm",
        [x, scale, bias],
        ("begin_axis", "int", begin_axis),
        ("epsilon", "real", epsilon),
    )[0]


def reshape(x: Operand, shape: Sequence[Size]) -> Var:
    """The same elements in another shape. A 0 copies the size at that index, and a single -1 is
    inferred.
    """
    return append("reshape", [x], ("shape", "ints", shape))[0]


def transpose(x: Operand, order: Sequence[Size]) -> Var:
    """The result's axis i is x's axis order[i]."""
    return append("transpose", [x], ("order", "ints", order))[0]


def concat(pieces: Sequence[Operand], axis: Size = 0) -> Var:
    """Concatenates tensors along an axis."""
    return append("concat", pieces, ("axis", "int", axis))[0]


def stack(pieces: Sequence[Operand], axis: Size = 0) -> Var:
    """Concatenates tensors of equal shape along a new axis."""
    return append("stack", pieces, ("axis", "int", axis))[0]


def expand_dims(x: Operand, axes: Sequence[Size]) -> Var:
    """Inserts axes of size 1 at the given indices of the result."""
    return append("expand_dims", [x], ("axes", "ints", axes))[0]


def squeeze(x: Operand, axes: Sequence[Size] = ()) -> Var:
    """Removes axes of size 1. No axes means all whose size is statically 1."""
    return append("squeeze", [x], ("axes", "ints", axes))[0]


def primitive_broadcast_to(
    x: Operand, out_shape: Sequence[Size], broadcast_axes: Sequence[Size] = ()
) -> Var:
    """x's axis i becomes axis broadcast_axes[i]. With none given, the last axes are aligned."""
    return append(
        "primitive_broadcast_to",
        [x],
        ("out_shape", "ints", out_shape),
        ("broadcast_axes", "ints", broadcast_axes),
    )[0]


def tile(x: Operand, repeats: Sequence[Size]) -> Var:
    """Repeats each axis. The shorter of the shape and `repeats` gains leading ones."""
    return append("tile", [x], ("repeats", "ints", repeats))[0]


def slice(
    x: Operand,
    starts: Sequence[Size],
    ends: Sequence[Size],
    axes: Sequence[Size] = (),
    strides: Sequence[Size] = (),
) -> Var:
    """Python's x[start:end:stride] along each of `axes`, which if empty are 0, 1 and so on.
    Negative bounds count from the end, and bounds are clamped: INT64_MAX, and INT64_MIN for a
    negative stride, leave an end open. Empty strides are all 1. The result may be empty.
    """
    return append(
        "slice",
        [x],
        ("axes", "ints", axes),
        ("starts", "ints", starts),
        ("ends", "ints", ends),
        ("strides", "ints", strides),
    )[0]


def split(x: Operand, sizes: Sequence[Size], axis: Size = 0) -> list[Var]:
    """See kiln_split in kiln/special_ops.h."""
    return append("split", [x], ("axis", "int", axis), ("sizes", "ints", sizes))


def flip(x: Operand, axes: Sequence[Size]) -> Var:
    """Reverses the axes."""
    return append("flip", [x], ("axes", "ints", axes))[0]


def pad(
    x: Operand,
    before: Sequence[Size],
    after: Sequence[Size],
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    value: float = 0,
) -> Var:
    """See kiln_pad in kiln/special_ops.h."""
    return append(
        "pad",
        [x],
        ("before", "ints", before),
        ("after", "ints", after),
        ("mode", "string", mode),
        ("value", "real", value),
    )[0]


def layout_transform(x: Operand, src_layout: str, dst_layout: str) -> Var:
    """In a layout such as NCHW16c, an uppercase letter is an axis, and a number with a lowercase
    letter is an inner block of that axis: [N, C / 16, H, W, 16]. Axes may be split, merged
    and reordered.
    """
    return append(
        "layout_transform",
        [x],
        ("src_layout", "string", src_layout),
        ("dst_layout", "string", dst_layout),
    )[0]


def gather(x: Operand, indices: Operand, axis: Size = 0) -> Var:
    """As NumPy's take: the axis is replaced by those of the indices."""
    return append("gather", [x, indices], ("axis", "int", axis), roles="xi")[0]


def gather_elements(x: Operand, indices: Operand, axis: Size = 0) -> Var:
    """As NumPy's take_along_axis: the indices have x's rank, and the result has their shape."""
    return append("gather_elements", [x, indices], ("axis", "int", axis), roles="xi")[0]


def gather_nd(x: Operand, indices: Operand, batch_dims: Size = 0) -> Var:
    """The indices' last axis holds tuples, each of which indexes x's leading axes. The first
    `batch_dims` axes are common to both, and the tuples start after them.
    """
    return append("gather_nd", [x, indices], ("batch_dims", "int", batch_dims), roles="xi")[0]


def one_hot(indices: Operand, depth: Size, dtype: DTypeLike = np.float32) -> Var:
    """Adds a last axis of size `depth`, which is 1 at the index and 0 elsewhere."""
    return append("one_hot", [indices], ("depth", "int", depth), ("dtype", "dtype", dtype))[0]


def scatter(
    x: Operand,
    indices: Operand,
    updates: Operand,
    axis: Size = 0,
    reduction: Literal["replace", "add", "multiply", "min", "max"] = "replace",
) -> Var:
    """See kiln_scatter in kiln/special_ops.h."""
    return append(
        "scatter",
        [x, indices, updates],
        ("axis", "int", axis),
        ("reduction", "string", reduction),
        roles="xix",
    )[0]


def scatter_elements(
    x: Operand,
    indices: Operand,
    updates: Operand,
    axis: Size = 0,
    reduction: Literal["replace", "add", "multiply", "min", "max"] = "replace",
) -> Var:
    """See kiln_scatter_elements in kiln/special_ops.h."""
    return append(
        "scatter_elements",
        [x, indices, updates],
        ("axis", "int", axis),
        ("reduction", "string", reduction),
        roles="xix",
    )[0]


def scatter_nd(
    x: Operand,
    indices: Operand,
    updates: Operand,
    reduction: Literal["replace", "add", "multiply", "min", "max"] = "replace",
) -> Var:
    """See kiln_scatter_nd in kiln/special_ops.h."""
    return append(
        "scatter_nd", [x, indices, updates], ("reduction", "string", reduction), roles="xix"
    )[0]


def update_slice(
    x: Operand,
    updates: Operand,
    starts: Sequence[Size],
    ends: Sequence[Size],
    axes: Sequence[Size] = (),
    strides: Sequence[Size] = (),
) -> Var:
    """x with what `slice` would give replaced by `updates`, which broadcast to it."""
    return append(
        "update_slice",
        [x, updates],
        ("axes", "ints", axes),
        ("starts", "ints", starts),
        ("ends", "ints", ends),
        ("strides", "ints", strides),
    )[0]


def cumsum(x: Operand, axis: Size = -1, exclusive: bool = False, reverse: bool = False) -> Var:
    """Cumulative sums. With `exclusive`, each sum omits its own element; with `reverse`,
    summation starts at the end.
    """
    return append(
        "cumsum",
        [x],
        ("axis", "int", axis),
        ("exclusive", "bool", exclusive),
        ("reverse", "bool", reverse),
    )[0]


def topk(x: Operand, k: Size, axis: Size = -1, largest: bool = True) -> list[Var]:
    """See kiln_topk in kiln/special_ops.h."""
    return append("topk", [x], ("k", "int", k), ("axis", "int", axis), ("largest", "bool", largest))


def mul(a: Operand, b: Operand, x_num_col_dims: Size = 1, y_num_col_dims: Size = 1) -> Var:
    """[M, K] times [K, N]. M is a's first `x_num_col_dims` axes, and K is b's first
    `y_num_col_dims`.
    """
    return append(
        "mul",
        [a, b],
        ("x_num_col_dims", "int", x_num_col_dims),
        ("y_num_col_dims", "int", y_num_col_dims),
    )[0]


def mulbias(
    a: Operand, b: Operand, bias: Operand, x_num_col_dims: Size = 1, y_num_col_dims: Size = 1
) -> Var:
    """As mul, with the axes of M and N left unflattened, plus a bias that broadcasts to the
    result.
    """
    return append(
        "mulbias",
        [a, b, bias],
        ("x_num_col_dims", "int", x_num_col_dims),
        ("y_num_col_dims", "int", y_num_col_dims),
    )[0]


def matmul(
    a: Operand, b: Operand, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1
) -> Var:
    """alpha * a * b over the last two axes, each optionally transposed; the others broadcast. A
    1-D `a` is a row and a 1-D `b` is a column, and that axis of size 1 stays in the result.
    """
    return append(
        "matmul",
        [a, b],
        ("transpose_a", "bool", transpose_a),
        ("transpose_b", "bool", transpose_b),
        ("alpha", "real", alpha),
    )[0]


def quantized_matmul(
    a: Operand, b: Operand, transpose_a: bool = False, transpose_b: bool = False
) -> Var:
    """As matmul, but if `b` is dequantised from 4-bit constants in blocks, each such block of a
    row of `a` may be rounded to 8 bits. That is faster, and less accurate.
    """
    return append(
        "quantized_matmul",
        [a, b],
        ("transpose_a", "bool", transpose_a),
        ("transpose_b", "bool", transpose_b),
    )[0]


def quantize(
    x: Operand,
    scale: Operand,
    zero_point: Operand,
    axis: Size = -1,
    block_size: Size = 0,
    int4: bool = False,
) -> Var:
    """round_even(x / scale) + zero_point, saturated to the type of `zero_point` (i8, u8 or i16),
    or with `int4` to 4 bits of that signedness. x and `scale` are f32, and NaN gives the
    lowest value. The two parameters are shaped as for dequantize.
    """
    return append(
        "quantize",
        [x, scale, zero_point],
        ("axis", "int", axis),
        ("block_size", "int", block_size),
        ("int4", "bool", int4),
    )[0]


def dequantize(
    x: Operand, scale: Operand, zero_point: Operand, axis: Size = -1, block_size: Size = 0
) -> Var:
    """(x - zero_point) * scale, in f32. x and `zero_point` are both i8, u8, i16 or i32. Each
    parameter has one element, or is a vector along `axis`, or broadcasts to x. With a
    `block_size`, it has one element, or the shape of x with one index for each block along
    `axis`.
    """
    return append(
        "dequantize",
        [x, scale, zero_point],
        ("axis", "int", axis),
        ("block_size", "int", block_size),
    )[0]


def requantize(
    x: Operand, multiplier: Operand, zero_point: Operand, axis: Size = -1, round_first: bool = False
) -> Var:
    """round_even(x * multiplier + zero_point), saturated to the type of `zero_point`. With
    `round_first`, the zero point is added after rounding, which changes only ties. The i32 x
    is converted to f32, and nothing else is rounded before the result. The two parameters are
    shaped as for dequantize.
    """
    return append(
        "requantize",
        [x, multiplier, zero_point],
        ("axis", "int", axis),
        ("round_first", "bool", round_first),
    )[0]


def unpack_int4(x: Operand) -> Var:
    """Each byte of x as two 4-bit integers, low half first, which doubles the last axis. They
    are signed if x is.
    """
    return append("unpack_int4", [x])[0]


def conv1d(
    x: Operand,
    filter: Operand,
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (),
    dilation: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    groups: Size = 0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_conv1d in kiln/special_ops.h."""
    return append(
        "conv1d",
        [x, filter],
        ("stride", "ints", stride),
        ("padding", "ints", padding),
        ("dilation", "ints", dilation),
        ("padding_algorithm", "string", padding_algorithm),
        ("groups", "int", groups),
        ("data_format", "string", data_format),
    )[0]


def conv2d(
    x: Operand,
    filter: Operand,
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (),
    dilation: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    groups: Size = 0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_conv2d in kiln/special_ops.h."""
    return append(
        "conv2d",
        [x, filter],
        ("stride", "ints", stride),
        ("padding", "ints", padding),
        ("dilation", "ints", dilation),
        ("padding_algorithm", "string", padding_algorithm),
        ("groups", "int", groups),
        ("data_format", "string", data_format),
    )[0]


def conv3d(
    x: Operand,
    filter: Operand,
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (),
    dilation: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    groups: Size = 0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_conv3d in kiln/special_ops.h."""
    return append(
        "conv3d",
        [x, filter],
        ("stride", "ints", stride),
        ("padding", "ints", padding),
        ("dilation", "ints", dilation),
        ("padding_algorithm", "string", padding_algorithm),
        ("groups", "int", groups),
        ("data_format", "string", data_format),
    )[0]


def depthwise_conv2d(
    x: Operand,
    filter: Operand,
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (),
    dilation: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_depthwise_conv2d in kiln/special_ops.h."""
    return append(
        "depthwise_conv2d",
        [x, filter],
        ("stride", "ints", stride),
        ("padding", "ints", padding),
        ("dilation", "ints", dilation),
        ("padding_algorithm", "string", padding_algorithm),
        ("data_format", "string", data_format),
    )[0]


def conv2d_nchwc(
    x: Operand,
    filter: Operand,
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (),
    dilation: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    groups: Size = 0,
) -> Var:
    """See kiln_conv2d_nchwc in kiln/special_ops.h."""
    return append(
        "conv2d_nchwc",
        [x, filter],
        ("stride", "ints", stride),
        ("padding", "ints", padding),
        ("dilation", "ints", dilation),
        ("padding_algorithm", "string", padding_algorithm),
        ("groups", "int", groups),
    )[0]


def conv2d_transpose(
    x: Operand,
    filter: Operand,
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (),
    dilation: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    groups: Size = 0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
    output_padding: Sequence[Size] = (),
) -> Var:
    """See kiln_conv2d_transpose in kiln/special_ops.h."""
    return append(
        "conv2d_transpose",
        [x, filter],
        ("stride", "ints", stride),
        ("padding", "ints", padding),
        ("dilation", "ints", dilation),
        ("padding_algorithm", "string", padding_algorithm),
        ("groups", "int", groups),
        ("data_format", "string", data_format),
        ("output_padding", "ints", output_padding),
    )[0]


def conv3d_transpose(
    x: Operand,
    filter: Operand,
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (),
    dilation: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    groups: Size = 0,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
    output_padding: Sequence[Size] = (),
) -> Var:
    """See kiln_conv3d_transpose in kiln/special_ops.h."""
    return append(
        "conv3d_transpose",
        [x, filter],
        ("stride", "ints", stride),
        ("padding", "ints", padding),
        ("dilation", "ints", dilation),
        ("padding_algorithm", "string", padding_algorithm),
        ("groups", "int", groups),
        ("data_format", "string", data_format),
        ("output_padding", "ints", output_padding),
    )[0]


def pool1d(
    x: Operand,
    pool_type: Literal["max", "avg"] = "max",
    kernel_size: Sequence[Size] = (),
    stride_size: Sequence[Size] = (),
    padding_size: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_pool1d in kiln/special_ops.h."""
    return append(
        "pool1d",
        [x],
        ("pool_type", "string", pool_type),
        ("kernel_size", "ints", kernel_size),
        ("stride_size", "ints", stride_size),
        ("padding_size", "ints", padding_size),
        ("padding_algorithm", "string", padding_algorithm),
        ("ceil_mode", "bool", ceil_mode),
        ("exclusive", "bool", exclusive),
        ("global_pooling", "bool", global_pooling),
        ("adaptive", "bool", adaptive),
        ("data_format", "string", data_format),
    )[0]


def pool2d(
    x: Operand,
    pool_type: Literal["max", "avg"] = "max",
    kernel_size: Sequence[Size] = (),
    stride_size: Sequence[Size] = (),
    padding_size: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_pool2d in kiln/special_ops.h."""
    return append(
        "pool2d",
        [x],
        ("pool_type", "string", pool_type),
        ("kernel_size", "ints", kernel_size),
        ("stride_size", "ints", stride_size),
        ("padding_size", "ints", padding_size),
        ("padding_algorithm", "string", padding_algorithm),
        ("ceil_mode", "bool", ceil_mode),
        ("exclusive", "bool", exclusive),
        ("global_pooling", "bool", global_pooling),
        ("adaptive", "bool", adaptive),
        ("data_format", "string", data_format),
    )[0]


def pool3d(
    x: Operand,
    pool_type: Literal["max", "avg"] = "max",
    kernel_size: Sequence[Size] = (),
    stride_size: Sequence[Size] = (),
    padding_size: Sequence[Size] = (),
    padding_algorithm: Literal["EXPLICIT", "SAME", "SAME_LOWER", "VALID"] = "EXPLICIT",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Var:
    """See kiln_pool3d in kiln/special_ops.h."""
    return append(
        "pool3d",
        [x],
        ("pool_type", "string", pool_type),
        ("kernel_size", "ints", kernel_size),
        ("stride_size", "ints", stride_size),
        ("padding_size", "ints", padding_size),
        ("padding_algorithm", "string", padding_algorithm),
        ("ceil_mode", "bool", ceil_mode),
        ("exclusive", "bool", exclusive),
        ("global_pooling", "bool", global_pooling),
        ("adaptive", "bool", adaptive),
        ("data_format", "string", data_format),
    )[0]


def resize(
    x: Operand,
    shape: Sequence[Size],
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinates: Literal["half_pixel", "asymmetric", "align_corners"] = "half_pixel",
    rounding: Literal["half_up", "half_down", "down", "up"] = "half_up",
    scales: ArrayLike | None = None,
    step_axes: Sequence[Size] = (),
) -> Var:
    """See kiln_resize in kiln/special_ops.h."""
    return append(
        "resize",
        [x],
        ("shape", "ints", shape),
        ("mode", "string", mode),
        ("coordinates", "string", coordinates),
        ("rounding", "string", rounding),
        ("scales", "tensor", scales),
        ("step_axes", "ints", step_axes),
    )[0]


def roi_align(
    x: Operand,
    boxes: Operand,
    image_indices: Operand,
    output_height: Size,
    output_width: Size,
    spatial_scale: float = 1,
    sampling_ratio: Size = 0,
    aligned: bool = True,
    mode: Literal["avg", "max"] = "avg",
) -> Var:
    """Pools a region of an image of the NCHW x for each row (x1, y1, x2, y2) of boxes, times
    `spatial_scale`, into [regions, channels, output_height, output_width]. A bin is the mean
    of `sampling_ratio` bilinear samples along each axis, or if that is 0, of one for each
    pixel, up to 1024. `aligned` moves the boxes by -0.5; without it they are at least 1 pixel
    wide. The mode max takes the largest weighted pixel of any sample, as in ONNX.
    """
    return append(
        "roi_align",
        [x, boxes, image_indices],
        ("output_height", "int", output_height),
        ("output_width", "int", output_width),
        ("spatial_scale", "real", spatial_scale),
        ("sampling_ratio", "int", sampling_ratio),
        ("aligned", "bool", aligned),
        ("mode", "string", mode),
        roles="xxi",
    )[0]


def roi_pool(
    x: Operand,
    boxes: Operand,
    image_indices: Operand,
    output_height: Size,
    output_width: Size,
    spatial_scale: float = 1,
) -> Var:
    """As roi_align, but the scaled corners are rounded to pixels, which the region includes, and
    a bin is the maximum of its pixels, or 0 if it has none. A NaN is ignored.
    """
    return append(
        "roi_pool",
        [x, boxes, image_indices],
        ("output_height", "int", output_height),
        ("output_width", "int", output_width),
        ("spatial_scale", "real", spatial_scale),
        roles="xxi",
    )[0]


def nonzero(x: Operand) -> Var:
    """See kiln_nonzero in kiln/control.h."""
    return append("nonzero", [x])[0]


def non_max_suppression(
    boxes: Operand,
    scores: Operand,
    iou_threshold: Operand,
    score_threshold: Operand,
    sigma: Operand,
    max_count: Size,
    max_candidates: Size = -1,
    method: Literal["greedy", "matrix_linear", "matrix_gaussian"] = "greedy",
    convention: Literal["open", "closed", "pixel", "unordered"] = "open",
    eta: float = 1,
) -> list[Var]:
    """Selects boxes for each class of each image. scores is [images, classes, n], and boxes is
    [images or 1, classes or 1, n, 4], with the low corner first. The candidates are the boxes
    that score above score_threshold, best first and then by index, and at most
    `max_candidates` unless that is negative. The two results are the i32 indices and the
    scores of the first `max_count` selections, padded with -1 and -inf to the largest count
    of any class. The method greedy drops a box whose IoU with a selected one is above
    iou_threshold, which each selection multiplies by an `eta` below 1 while it is above 0.5.
    If sigma is positive, it multiplies the score by exp(-IoU^2 / (2 sigma)) instead (Soft-
    NMS). The matrix methods select every candidate, with the decayed score of Matrix NMS. In
    the convention closed, touching boxes without area suppress each other, and pixel also
    adds 1 to each width and height. The convention unordered is open, for boxes that are
    given by any two opposite corners.
    """
    return append(
        "non_max_suppression",
        [boxes, scores, iou_threshold, score_threshold, sigma],
        ("max_count", "int", max_count),
        ("max_candidates", "int", max_candidates),
        ("method", "string", method),
        ("convention", "string", convention),
        ("eta", "real", eta),
    )


def check_indices(indices: Operand, sizes: Operand) -> Var:
    """The indices. A run fails if it uses one that is negative, or not below its size."""
    return append("check_indices", [indices, sizes])[0]


def bitcast(x: Operand, dtype: DTypeLike) -> Var:
    """The bits of x as another type of the same size. Any byte but 0 is a true bool."""
    return append("bitcast", [x], ("dtype", "dtype", dtype))[0]


def random_key(program: Program, seed: Size = -1) -> Var:
    """A key for one random op, as i64[3]. Each execution draws a new one. Unless it is negative,
    `seed` is used where the caller has set none.
    """
    return append_to(program, "random_key", [], ("seed", "int", seed))[0]


def random_bits(key: Operand, dtype: DTypeLike, shape: Sequence[Size]) -> Var:
    """Uniform i32 or i64 values: the Philox-4x32-10 stream with the key key[0], from the counter
    whose low and high halves are key[1] and key[2].
    """
    return append("random_bits", [key], ("dtype", "dtype", dtype), ("shape", "ints", shape))[0]


def random_uniform(
    key: Operand, dtype: DTypeLike, shape: Sequence[Size], low: float = 0, high: float = 1
) -> Var:
    """low + u * (high - low), for floating-point values u that are uniform in [0, 1). Equal keys
    give equal values.
    """
    return append(
        "random_uniform",
        [key],
        ("dtype", "dtype", dtype),
        ("shape", "ints", shape),
        ("low", "real", low),
        ("high", "real", high),
    )[0]


def random_normal(
    key: Operand, dtype: DTypeLike, shape: Sequence[Size], mean: float = 0, stddev: float = 1
) -> Var:
    """Normally distributed floating-point values. Equal keys give equal values."""
    return append(
        "random_normal",
        [key],
        ("dtype", "dtype", dtype),
        ("shape", "ints", shape),
        ("mean", "real", mean),
        ("stddev", "real", stddev),
    )[0]


def fft(x: Operand, inverse: bool = False) -> Var:
    """The discrete Fourier transform of complex signals [..., length, 2], whose last axis has
    the real and imaginary parts. The inverse divides by the length. Any length takes O(n log
    n) time.
    """
    return append("fft", [x], ("inverse", "bool", inverse))[0]


def rfft(x: Operand) -> Var:
    """The bins [..., length / 2 + 1, 2] of the Fourier transform of real signals [..., length].
    The other bins are their conjugates.
    """
    return append("rfft", [x])[0]


def irfft(x: Operand, length: Size) -> Var:
    """The inverse of rfft. It ignores the imaginary parts of the bins that must be real."""
    return append("irfft", [x], ("length", "int", length))[0]
