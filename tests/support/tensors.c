#include "tests/support/tensors.h"

#include "cli/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static unsigned short random_state[3] = {1, 2, 3};

void seed_random(uint64_t seed) {
    seed *= 0x9e3779b97f4a7c15; // Spreads neighbouring seeds apart.
    memcpy(random_state, (char *)&seed + 2, sizeof random_state);
}

int random_below(int limit) {
    return (int)(erand48(random_state) * limit);
}

int64_t tensor_count_elements(kiln_tensor tensor) {
    return (int64_t)(kiln_tensor_bytes(&tensor) / kiln_dtype_size(tensor.dtype));
}

double tensor_get(kiln_tensor tensor, int64_t index) {
    return scalar_cast(scalar_load(tensor.dtype, tensor.data, index), tensor.dtype, KILN_F64)
        .floating;
}

void tensor_set(kiln_tensor tensor, int64_t index, double value) {
    scalar element = scalar_from_double(value, tensor.dtype);
    scalars_store(&element, tensor.dtype,
                  (char *)tensor.data + index * dtype_get_size(tensor.dtype), 1, 1);
}

kiln_tensor tensor_zeros(kiln_dtype dtype, kiln_dims shape) {
    kiln_tensor tensor = {dtype, shape};
    tensor.data = test_allocate(kiln_tensor_bytes(&tensor));
    return tensor;
}

kiln_tensor tensor_from_values(kiln_dtype dtype, kiln_dims shape, const double *values,
                               size_t count) {
    kiln_tensor tensor = tensor_zeros(dtype, shape);
    for (int64_t i = 0; i < tensor_count_elements(tensor); i++)
        tensor_set(tensor, i, values[i % count]);
    return tensor;
}

kiln_tensor tensor_random(kiln_dtype dtype, kiln_dims shape) {
    kiln_tensor tensor = tensor_zeros(dtype, shape);
    for (int64_t i = 0; i < tensor_count_elements(tensor); i++) {
        double unit = 2 * erand48(random_state) - 1;
        tensor_set(tensor, i,
                   dtype_is_floating(dtype) ? unit
                   : dtype == KILN_BOOL     ? unit > 0
                                            : 20 * (dtype == KILN_U8 ? fabs(unit) : unit));
    }
    return tensor;
}

kiln_tensor tensor_read(FILE *file, const char *path) {
    kiln_tensor loaded = {0};
    const char *error = npy_read(file, &loaded);
    cr_assert(!error, "%s: %s", path, error);
    kiln_tensor tensor = tensor_zeros(loaded.dtype, loaded.shape);
    memcpy((void *)tensor.data, loaded.data, kiln_tensor_bytes(&loaded));
    free((void *)loaded.data);
    return tensor;
}

kiln_tensor tensor_from_file(const char *path) {
    FILE *file = fopen(path, "rb");
    cr_assert(file, "cannot open %s", path);
    kiln_tensor tensor = tensor_read(file, path);
    fclose(file);
    return tensor;
}

static bool elements_match(kiln_tensor actual, kiln_tensor expected, int64_t i,
                           double max_difference) {
    scalar a = scalar_load(actual.dtype, actual.data, i);
    scalar b = scalar_load(expected.dtype, expected.data, i);
    if (actual.dtype == KILN_BOOL) // A bool is exactly 0 or 1.
        return ((const uint8_t *)actual.data)[i] == b.integer;
    if (!dtype_is_floating(actual.dtype))
        return a.integer == b.integer;
    return isnan(b.floating)
               ? isnan(a.floating)
               : a.floating == b.floating || fabs(a.floating - b.floating) <= max_difference;
}

static const char *format_tensor_type(kiln_tensor tensor) {
    const char *sizes = "";
    for (int axis = 0; axis < tensor.shape.count; axis++)
        sizes = test_format("%s%s%" PRId64, sizes, axis ? ", " : "", tensor.shape.at[axis]);
    return test_format("%s[%s]", kiln_dtype_name(tensor.dtype), sizes);
}

const char *tensor_find_difference(kiln_tensor actual, kiln_tensor expected, double tolerance) {
    if (actual.dtype != expected.dtype || actual.shape.count != expected.shape.count ||
        memcmp(actual.shape.at, expected.shape.at, actual.shape.count * sizeof(kiln_dim)) != 0)
        return test_format("the type or shape is %s, but expected %s", format_tensor_type(actual),
                           format_tensor_type(expected));
    double largest = 0;
    for (int64_t i = 0; tolerance > 0 && i < tensor_count_elements(expected); i++)
        if (isfinite(tensor_get(expected, i)))
            largest = fmax(largest, fabs(tensor_get(expected, i)));
    for (int64_t i = 0; i < tensor_count_elements(expected); i++)
        if (!elements_match(actual, expected, i, tolerance * largest))
            return test_format("element %" PRId64 " is %.17g, not %.17g", i, tensor_get(actual, i),
                               tensor_get(expected, i));
    return NULL;
}

static double draw_uniform(void) {
    return (random_below(1 << 30) + 0.5) / (1 << 30);
}

double draw_normal(void) {
    return sqrt(-2 * log(draw_uniform())) * cos(2 * M_PI * draw_uniform());
}
