// Generates random inputs, and composes random ops into a program.
#include "tests/fuzz/sample.h"

#include "frontend/program/program.h"

enum { MAX_OP_COUNT = 9, MAX_INEXACT_MAGNITUDE = 4096 };

int sample_evaluate_size(struct sample *s, kiln_dim size) {
    return (int)dim_evaluate(&s->sizes, size);
}

static kiln_dims evaluate_shape(struct sample *s, kiln_dims shape) {
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = sample_evaluate_size(s, shape.at[axis]);
    return shape;
}

/// Counts an empty axis as 1, since reducing it away gives the other axes' elements.
static double get_max_element_count(struct sample *s, kiln_dims shape) {
    double element_count = 1;
    for (int axis = 0; axis < shape.count; axis++)
        element_count *= fmax(sample_evaluate_size(s, shape.at[axis]), 1);
    return element_count;
}

kiln_dim sample_make_size(struct sample *s, int size) {
    if (!is_one_in(4) || s->symbol_count == MAX_SYMBOLS)
        return size;
    dim_bind(&s->sizes, s->symbols[s->symbol_count], size);
    return s->symbols[s->symbol_count++];
}

struct sample_value sample_make_value(const struct sample *s, kiln_var var, bool is_exact,
                                      double magnitude_bound) {
    kiln_dtype dtype = kiln_var_dtype(s->p, var);
    bool is_floating = dtype_is_floating(dtype);
    return (struct sample_value){var, dtype, kiln_var_shape(s->p, var), is_exact || !is_floating,
                                 is_floating ? magnitude_bound : 0};
}

// ---- Operands

static kiln_var add_input(struct sample *s, kiln_tensor tensor, kiln_dims shape) {
    PUSH(get_scratch_arena(), s->inputs, tensor);
    return kiln_input(s->p, test_format("x%d", s->inputs.count), tensor.dtype, shape);
}

struct sample_value sample_add_operand(struct sample *s, kiln_dtype dtype, kiln_dims shape) {
    kiln_tensor tensor = tensor_random(dtype, evaluate_shape(s, shape));
    bool is_constant = is_one_in(2);
    for (int axis = 0; axis < shape.count; axis++)
        is_constant &= kiln_dim_is_constant(shape.at[axis]);
    return sample_make_value(
        s, is_constant ? add_tensor_constant(s->p, tensor) : add_input(s, tensor, shape), true, 1);
}

kiln_var sample_add_indices(struct sample *s, kiln_dims shape, int size) {
    kiln_tensor tensor = tensor_zeros(CHOOSE_ONE(kiln_dtype, KILN_I16, KILN_I32, KILN_I64),
                                      evaluate_shape(s, shape));
    for (int64_t i = 0; i < tensor_count_elements(tensor); i++)
        tensor_set(tensor, i, random_below(2 * size) - size);
    return add_input(s, tensor, shape);
}

static bool broadcasts_to(kiln_dims shape, kiln_dims target) {
    bool fits = shape.count <= target.count;
    for (int axis_from_end = 1; fits && axis_from_end <= shape.count; axis_from_end++) {
        kiln_dim size = shape.at[shape.count - axis_from_end];
        fits = size == 1 || size == target.at[target.count - axis_from_end];
    }
    return fits;
}

struct sample_value sample_choose_operand(struct sample *s, struct sample_value x, kiln_dtype dtype,
                                          bool is_exact) {
    FOR_EACH (value, s->values)
        if (value->dtype == dtype && (value->is_exact || !is_exact) &&
            broadcasts_to(value->shape, x.shape) && is_one_in(2))
            return *value;
    kiln_dims shape = {0};
    for (int axis = is_one_in(3) ? random_below(x.shape.count + 1) : 0; axis < x.shape.count;
         axis++)
        shape.at[shape.count++] = is_one_in(4) ? sample_make_size(s, 1) : x.shape.at[axis];
    return sample_add_operand(s, dtype, shape);
}

/// Sizes of 0 and 1, and those around each target's vector widths.
static kiln_dims make_random_shape(struct sample *s) {
    kiln_dims shape = {CHOOSE_ONE(int, 0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5)};
    int element_budget = s->max_element_count / 2, first_axis = random_below(KILN_MAX_RANK);
    for (int i = 0; i < shape.count; i++) {
        int size = is_one_in(2) && element_budget < 10000
                       ? CHOOSE_ONE(int, 1, 1, 2, 3, 4, 5, 6)
                       : CHOOSE_ONE(int, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130, 300);
        size = size > element_budget ? 1 + random_below(element_budget < 4 ? element_budget : 4)
                                     : size;
        element_budget /= size;
        shape.at[(first_axis + i) % shape.count] = sample_make_size(s, is_one_in(30) ? 0 : size);
    }
    return shape;
}

static struct sample_value add_first_input(struct sample *s) {
    kiln_dtype dtype = is_one_in(2) ? KILN_F32 : (kiln_dtype)random_below(DTYPE_COUNT);
    dtype = s->is_quantized ? KILN_F32 : dtype;
    kiln_dims shape = make_random_shape(s);
    kiln_tensor tensor = tensor_random(dtype, evaluate_shape(s, shape));
    bool has_special_values = is_one_in(4);
    for (int64_t i = 0; has_special_values && i < tensor_count_elements(tensor);
         i += 1 + random_below(40))
        tensor_set(tensor, i, CHOOSE_ONE(double, NAN, INFINITY, -INFINITY, 0, -0.0, 3e9, -1e30));
    return sample_make_value(s, add_input(s, tensor, shape), true,
                             has_special_values ? INFINITY : 1);
}

/// Adds a value that is computed from indices alone, with no load.
static struct sample_value add_iota_like(struct sample *s, struct sample_value x) {
    kiln_dim length = x.shape.count ? x.shape.at[x.shape.count - 1] : 1;
    kiln_var row = kiln_arange(s->p, KILN_I64, length, 0, 1);
    return sample_make_value(
        s, x.shape.count > 1 ? kiln_primitive_broadcast_to(s->p, row, x.shape, KILN_NO_DIMS) : row,
        true, 0);
}

// ---- Programs

/// Usually returns the latest value, for long dependency chains; otherwise any, so that values have
/// several consumers.
static struct sample_value choose_value(const struct sample *s) {
    return s->values.items[is_one_in(4) ? random_below(s->values.count) : s->values.count - 1];
}

struct sample sample_create(int seed) {
    seed_random(seed);
    // A few samples are large enough to be tiled and run on several threads.
    struct sample s = {kiln_program_create(), is_one_in(10) ? 80000 : 6000, seed % 8 == 5};
    for (int i = 0; i < MAX_SYMBOLS; i++)
        s.symbols[i] = kiln_symbol(s.p, test_format("s%d", i));
    s.sizes = bindings_create(get_scratch_arena(), s.p->graph->dim_pool);

    struct sample_value next = add_first_input(&s);
    if (seed % 16 == 7)
        next = add_iota_like(&s, next);
    PUSH(get_scratch_arena(), s.values, next);
    for (int remaining_ops = 2 + random_below(MAX_OP_COUNT - 1); remaining_ops > 0;
         remaining_ops--) {
        next = apply_random_op(&s, choose_value(&s));
        if (get_max_element_count(&s, next.shape) <= s.max_element_count &&
            (next.is_exact || next.magnitude_bound <= MAX_INEXACT_MAGNITUDE))
            PUSH(get_scratch_arena(), s.values, next);
    }
    for (next = s.values.items[s.values.count - 1]; s.outputs.count == 0 || is_one_in(3);
         next = s.values.items[random_below(s.values.count)]) {
        PUSH(get_scratch_arena(), s.outputs, next);
        add_output(s.p, next.var);
    }
    return s;
}
