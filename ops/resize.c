// Resizing, one axis at a time. Source coordinates are computed in the data's precision, or in f32
// for integers, as the frameworks do.
//
// An optional second operand gives, for each of `step_axes`, the source distance between adjacent
// output elements. It replaces 1 / scale, and can be computed during a run.
#include "ops/compose.h"

#include "base/error.h"
#include "hlir/view.h"
#include "kiln/ops.h"
#include "ops/indices.h"

#include <math.h>

struct axis_resize {
    const struct lowering *l;
    struct graph *graph;
    int axis;
    dim input_size, output_size;
    double scale; ///< 0 if it follows from the sizes.
    kiln_resize_coordinates coordinates;
    struct node *step; ///< May be NULL.
};

static struct node *build_size_tensor(const struct axis_resize *r, const struct node *prototype,
                                      dim size) {
    return graph_add_index(r->graph, prototype->dtype, &prototype->shape, size);
}

/// Returns the source coordinate of each output index.
static struct node *build_source_coordinates(const struct axis_resize *r, kiln_dtype dtype) {
    struct graph *graph = r->graph;
    struct node *x = compose_iota(graph, dtype, &(struct shape){1, {r->output_size}}, 0);
    bool aligns_corners = r->coordinates == KILN_ALIGN_CORNERS;
    struct node *input_size = build_size_tensor(r, x, dim_sub(r->input_size, aligns_corners));
    struct node *ratio = graph_add_binary(
        graph, ELEMENTWISE_DIV, input_size,
        build_size_tensor(r, x, dim_max(dim_sub(r->output_size, aligns_corners), 1)));
    if (r->scale && !aligns_corners)
        ratio = compose_full_like(graph, x, 1 / r->scale);
    if (r->step)
        ratio = broadcast_to_shape(graph, graph_cast(graph, r->step, dtype), &x->shape, NULL);
    if (r->coordinates != KILN_HALF_PIXEL)
        return graph_add_binary(graph, ELEMENTWISE_MUL, x, ratio);
    struct node *centres = graph_add_binary(
        graph, ELEMENTWISE_MUL, compose_with_scalar(graph, ELEMENTWISE_ADD, x, 0.5), ratio);
    return compose_with_scalar(graph, ELEMENTWISE_SUB, centres, 0.5);
}

/// Gathers from `x` at the integral `coordinates`, clamped to the input's range.
static struct node *gather_clamped(const struct axis_resize *r, struct node *x,
                                   struct node *coordinates) {
    struct graph *graph = r->graph;
    struct node *indices =
        compose_with_scalar(graph, ELEMENTWISE_MAX, graph_cast(graph, coordinates, KILN_I32), 0);
    dim max_index = dim_min(dim_sub(r->input_size, 1), INT32_MAX);
    return compose_gather(
        graph, x,
        graph_add_binary(graph, ELEMENTWISE_MIN, indices, build_size_tensor(r, indices, max_index)),
        r->axis);
}

/// If the resize only repeats each element, returns the repeat count; otherwise 0.
static int64_t get_repeat_count(const struct axis_resize *r, kiln_resize_rounding rounding) {
    dim factor = dim_div(r->output_size, r->input_size);
    bool to_nearest = rounding == KILN_ROUND_HALF_DOWN || rounding == KILN_ROUND_HALF_UP;
    bool is_uniform = r->coordinates == KILN_HALF_PIXEL
                          ? to_nearest
                          : r->coordinates == KILN_ASYMMETRIC && rounding == KILN_ROUND_DOWN;
    return is_uniform && !r->step && dim_is_constant(factor) &&
                   dim_mul(factor, r->input_size) == r->output_size &&
                   (!r->scale || r->scale == (double)factor)
               ? factor
               : 0;
}

/// If the resize is a strided slice with exact coordinates, returns the stride; otherwise 0.
static int64_t get_integer_stride(const struct axis_resize *r) {
    enum { MAX_EXACT_SIZE = 1 << 22 }; // Multiples of 0.5 up to this are exact in f32.
    if (!dim_is_constant(r->input_size) || !dim_is_constant(r->output_size) ||
        r->output_size == 0 || r->input_size > MAX_EXACT_SIZE)
        return 0;
    int64_t step = r->input_size / r->output_size;
    bool is_integral =
        r->input_size % r->output_size == 0 && (!r->scale || 1 / r->scale == (double)step);
    return is_integral && !r->step && r->coordinates != KILN_ALIGN_CORNERS ? step : 0;
}

static struct node *resize_nearest(const struct axis_resize *r, struct node *x) {
    static const double shifts[] = {[KILN_ROUND_HALF_DOWN] = -0.5,
                                    [KILN_ROUND_HALF_UP] = 0.5,
                                    [KILN_ROUND_DOWN] = 0,
                                    [KILN_ROUND_UP] = 0};
    kiln_resize_rounding rounding = lowering_get_choice(r->l, "rounding");
    bool rounds_up = rounding == KILN_ROUND_HALF_DOWN || rounding == KILN_ROUND_UP;
    int64_t step = get_integer_stride(r);
    if (step) {
        double first =
            shifts[rounding] + (r->coordinates == KILN_HALF_PIXEL ? (double)(step - 1) / 2 : 0);
        return graph_slice(r->graph, x, r->axis, (int64_t)(rounds_up ? ceil(first) : floor(first)),
                           step, r->output_size);
    }
    int64_t repeat_count = get_repeat_count(r, rounding);
    if (repeat_count) {
        struct shape shape = x->shape;
        shape.dims[r->axis] = r->output_size;
        struct shape index = shape_make_identity_index(r->graph->dim_pool, &shape);
        index.dims[r->axis] = dim_div(index.dims[r->axis], repeat_count);
        return graph_add_view(r->graph, x, &shape, &index);
    }
    struct node *shifted = compose_with_scalar(
        r->graph, ELEMENTWISE_ADD,
        build_source_coordinates(r, x->dtype == KILN_F64 ? KILN_F64 : KILN_F32), shifts[rounding]);
    return gather_clamped(
        r, x, graph_add_unary(r->graph, rounds_up ? ELEMENTWISE_CEIL : ELEMENTWISE_FLOOR, shifted));
}

/// A tap's weight at `distance`. The cubic is Keys's kernel with a = -0.75.
static struct node *build_tap_weight(struct graph *graph, struct node *distance, bool is_cubic,
                                     bool is_inner) {
    static const double linear[] = {-1, 1}, inner_cubic[] = {1.25, -2.25, 0, 1},
                        outer_cubic[] = {-0.75, 3.75, -6, 3};
    const double *coefficients = !is_cubic ? linear : is_inner ? inner_cubic : outer_cubic;
    struct node *weight = compose_full_like(graph, distance, coefficients[0]);
    for (int i = 1; i < (is_cubic ? 4 : 2); i++)
        weight = compose_with_scalar(graph, ELEMENTWISE_ADD,
                                     graph_add_binary(graph, ELEMENTWISE_MUL, weight, distance),
                                     coefficients[i]);
    return weight;
}

static struct node *resize_interpolating(const struct axis_resize *r, struct node *x,
                                         bool is_cubic) {
    struct graph *graph = r->graph;
    REQUIRE(dtype_is_in(x->dtype, FLOAT_TYPES),
            "x is %s, but mode %s requires f32 or f64: use cast", kiln_dtype_name(x->dtype),
            is_cubic ? "cubic" : "linear");
    struct node *coordinates = build_source_coordinates(r, x->dtype), *sum = NULL;
    struct node *floored = graph_add_unary(graph, ELEMENTWISE_FLOOR, coordinates);
    struct node *fraction = graph_add_binary(graph, ELEMENTWISE_SUB, coordinates, floored);
    for (int tap = -is_cubic; tap <= 1 + is_cubic; tap++) {
        struct node *samples =
            gather_clamped(r, x, compose_with_scalar(graph, ELEMENTWISE_ADD, floored, tap));
        struct node *distance = graph_add_unary(
            graph, ELEMENTWISE_ABS, compose_with_scalar(graph, ELEMENTWISE_SUB, fraction, tap));
        struct node *weight = build_tap_weight(graph, distance, is_cubic, tap == 0 || tap == 1);
        struct node *term = graph_add_binary(graph, ELEMENTWISE_MUL, samples,
                                             broadcast_along_axis(graph, weight, samples, r->axis));
        sum = sum ? graph_add_binary(graph, ELEMENTWISE_ADD, sum, term) : term;
    }
    return sum;
}

static double get_scale(const struct lowering *l, int axis) {
    const kiln_tensor *scales = lowering_get_attribute(l, "scales")->as.tensor;
    if (kiln_tensor_bytes(scales) == 0)
        return 0;
    REQUIRE(dtype_is_in(scales->dtype, FLOAT_TYPES) && scales->shape.count == 1 &&
                scales->shape.at[0] == l->operands[0]->shape.rank,
            "scales is %s%s, but must be f32 or f64 of shape [%d]", kiln_dtype_name(scales->dtype),
            dims_format(scales->shape.at, scales->shape.count), l->operands[0]->shape.rank);
    double scale = scalar_load(scales->dtype, scales->data, axis).floating;
    REQUIRE(scale >= 0 && isfinite(scale), "scales[%d] is %s, but must be finite and non-negative",
            axis, format_double(scale));
    return scale;
}

static struct node *get_step(const struct lowering *l, int axis) {
    kiln_ints axes = lowering_get_attribute(l, "step_axes")->as.ints;
    const struct node *steps = l->operand_count > 1 ? l->operands[1] : NULL;
    REQUIRE(steps ? dtype_is_in(steps->dtype, FLOAT_TYPES) && steps->shape.rank == 1 &&
                        steps->shape.dims[0] == axes.count
                  : axes.count == 0,
            "operand 1 is %s, but step_axes has length %d and needs one f32 or f64 for each entry",
            steps ? tensor_type_format(steps->dtype, &steps->shape) : "absent", axes.count);
    for (int i = 0; i < axes.count; i++)
        if (normalize_op_axis(axes.at[i], l->operands[0]->shape.rank, "step_axes") == axis)
            return graph_slice(l->graph, l->operands[1], 0, i, 1, 1);
    return NULL;
}

static struct node *lower_resize(const struct lowering *l) {
    struct node *x = l->operands[0];
    struct shape shape = lowering_get_shape(l, "shape", "an entry of shape cannot be negative");
    REQUIRE(shape.rank == x->shape.rank, "shape has length %d, but must equal the input rank, %d",
            shape.rank, x->shape.rank);
    kiln_resize_mode mode = lowering_get_choice(l, "mode");
    // Gathering along the last axis is slowest, so it is resized first, while the data is smallest.
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        struct axis_resize r = {l,
                                l->graph,
                                axis,
                                x->shape.dims[axis],
                                shape.dims[axis],
                                get_scale(l, axis),
                                lowering_get_choice(l, "coordinates"),
                                get_step(l, axis)};
        if (r.input_size == r.output_size && !r.step && (r.scale == 0 || r.scale == 1))
            continue;
        graph_add_check(l->graph, SIZE_AT_MOST, dim_min(r.output_size, 1), r.input_size,
                        "an empty axis cannot be enlarged");
        x = mode == KILN_RESIZE_NEAREST ? resize_nearest(&r, x)
                                        : resize_interpolating(&r, x, mode == KILN_RESIZE_CUBIC);
    }
    return x;
}

static const kiln_tensor no_scales = {KILN_F64, {1, {0}}};

const struct op resize_ops[] = {
    {"resize", 1, 0, lower_resize,
     ATTRIBUTES(REQUIRED("shape", INTS), CHOICE("mode", "nearest", "linear|cubic"),
                CHOICE("coordinates", "half_pixel", "asymmetric|align_corners"),
                CHOICE("rounding", "half_up", "half_down|down|up"),
                OPTIONAL("scales", TENSOR, .tensor = &no_scales), OPTIONAL_INTS("step_axes")),
     .optional_operand_count = 1},
    {0},
};
