// Converters for gathering, scattering, and the ops whose sizes depend on data.
#include "frontend/importers/common/indexing.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/onnx/convert.h"

// ---- Gathering and scattering

static kiln_var convert_gather(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return kiln_gather(c->p, x[0], x[1], get_int_attribute(c, "axis", 0));
}

static kiln_var convert_gather_elements(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return kiln_gather_elements(c->p, x[0], x[1], get_int_attribute(c, "axis", 0));
}

static kiln_var convert_gather_nd(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return kiln_gather_nd(c->p, x[0], x[1], get_int_attribute(c, "batch_dims", 0));
}

enum { BY_ELEMENTS, BY_TUPLES };

/// Casts `x` to a type that the builder's scatters can reduce. Bools become i32, so that a sum acts
/// as a logical or.
static kiln_var cast_for_scatter(const struct conversion *c, kiln_var x,
                                 kiln_scatter_reduction reduction) {
    bool reduces_bools = kiln_var_dtype(c->p, x) == KILN_BOOL && reduction != KILN_SCATTER_REPLACE;
    return reduces_bools ? kiln_cast(c->p, x, KILN_I32) : widen_half(c, x);
}

/// The builder would broadcast the updates of a ScatterND, which ONNX does not.
static void require_update_rank(const struct conversion *c, const kiln_var *operands) {
    kiln_dim tuple_length = get_axis_size(c, operands[1], -1);
    if (!kiln_dim_is_constant(tuple_length) || tuple_length > KILN_MAX_RANK)
        return; // The builder rejects it.
    int rank = get_var_rank(c, operands[1]) - 1 + get_var_rank(c, operands[0]) - (int)tuple_length;
    REQUIRE(get_var_rank(c, operands[2]) == rank, "updates has rank %d, but must have rank %d",
            get_var_rank(c, operands[2]), rank);
}

static kiln_var convert_scatter(const struct conversion *c) {
    const kiln_var *operands = get_operands(c, 0, 3);
    struct scatter_destinations to = {operands[1], c->converter->variant == BY_TUPLES,
                                      get_int_attribute(c, "axis", 0)};
    if (to.has_tuples)
        require_update_rank(c, operands);
    if (attribute_equals(c, "reduction", "mean"))
        return build_scatter_mean(c, operands[0], to, operands[2], true);
    kiln_scatter_reduction reduction =
        GET_ENUM_ATTRIBUTE(c, "reduction", "none", "add", "mul", "min", "max");
    kiln_var x = cast_for_scatter(c, operands[0], reduction);
    x = build_scatter(c, x, to, cast_for_scatter(c, operands[2], reduction), reduction);
    return cast_to_dtype(c, x, kiln_var_dtype(c->p, operands[0]));
}

static kiln_var convert_tensor_scatter(const struct conversion *c) {
    kiln_var cache = get_operand(c, 0), updates = get_operand(c, 1);
    kiln_dims shape = get_var_shape(c, updates);
    int axis = normalize_axis(get_int_attribute(c, "axis", -2), shape.count);
    kiln_var indices = build_iota(c, shape.at[axis], axis, shape.count);
    if (has_operand(c, 2))
        indices =
            kiln_add(c->p, indices, reshape_for_broadcast(c, get_operand(c, 2), 0, shape.count));
    if (GET_ENUM_ATTRIBUTE(c, "mode", "linear", "circular"))
        indices = kiln_primitive_floor_mod(
            c->p, indices, build_dim_scalar(c, KILN_I64, get_axis_size(c, cache, axis)));
    return kiln_scatter_elements(c->p, cache, build_broadcast(c, indices, shape), updates, axis,
                                 KILN_SCATTER_REPLACE);
}

// ---- Data-dependent sizes

static kiln_var convert_non_zero(const struct conversion *c) {
    return move_axis(c, kiln_nonzero(c->p, widen_half(c, get_operand(c, 0))), 0, 1);
}

static kiln_var convert_compress(const struct conversion *c) {
    kiln_var x = get_operand(c, 0),
             indices = flatten_tensor(c, kiln_nonzero(c->p, get_operand(c, 1)));
    return kiln_gather(c->p, find_attribute(c, "axis") ? x : flatten_tensor(c, x), indices,
                       get_int_attribute(c, "axis", 0));
}

static kiln_var convert_unique(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int axis = get_int_attribute(c, "axis", 0);
    kiln_unique_results unique = build_unique_slices(
        c, widen_half(c, find_attribute(c, "axis") ? x : flatten_tensor(c, x)), axis);
    if (!get_bool_attribute(c, "sorted", true))
        unique = order_by_first_occurrence(c, unique, axis);
    set_result(c, 1, unique.first);
    set_result(c, 2, unique.inverse);
    set_result(c, 3, unique.counts);
    return cast_to_dtype(c, unique.values, kiln_var_dtype(c->p, x));
}

const struct converter onnx_index_converters[] = {
    {"Gather", convert_gather},
    {"GatherElements", convert_gather_elements},
    {"GatherND", convert_gather_nd},
    {"Scatter", convert_scatter, .variant = BY_ELEMENTS},
    {"ScatterElements", convert_scatter, .variant = BY_ELEMENTS},
    {"ScatterND", convert_scatter, .variant = BY_TUPLES},
    {"TensorScatter", convert_tensor_scatter},
    {"NonZero", convert_non_zero},
    {"Compress", convert_compress},
    {"Unique", convert_unique},
    {0},
};
