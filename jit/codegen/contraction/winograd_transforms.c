#include "jit/codegen/contraction/winograd_transforms.h"

#include "base/integer.h"
#include "hlir/call.h"

#include <math.h>

/// Computes the coefficients, lowest power first, of the product of (x - roots[i]) for i !=
/// `skipped`.
static void expand_polynomial(const double *roots, int count, int skipped, double *coefficients) {
    coefficients[0] = 1;
    for (int i = 0; i < count; i++)
        for (int power = count; i != skipped && power >= 0; power--)
            coefficients[power] =
                (power ? coefficients[power - 1] : 0) - roots[i] * coefficients[power];
}

struct winograd_matrices winograd_matrices_at(int tile, const double *points) {
    int finite_count = tile + 1;
    struct winograd_matrices m = {0};
    for (int i = 0; i <= finite_count; i++)
        expand_polynomial(points, finite_count, i, m.input[i]);
    for (int i = 0; i < finite_count; i++) {
        double scale = 1;
        for (int other = 0; other < finite_count; other++)
            scale *= other == i ? 1 : points[i] - points[other];
        for (int tap = 0; tap < WINOGRAD_TAPS; tap++)
            m.filter[i][tap] = pow(points[i], tap) / scale;
        for (int output_index = 0; output_index < tile; output_index++)
            m.output[output_index][i] = pow(points[i], output_index);
    }
    m.filter[finite_count][WINOGRAD_TAPS - 1] = m.output[tile - 1][finite_count] = 1;
    return m;
}

struct winograd_matrices winograd_matrices(int tile) {
    // Points near 1 and its reciprocal round several times better than the textbook's 1 and 2.
    static const double points_for_2[] = {0, 1, -1}, points_for_4[] = {0, 0.625, -0.625, 1.5, -1.5};
    return winograd_matrices_at(tile, tile == 2 ? points_for_2 : points_for_4);
}

// ---- The filters

enum { FILTER_BATCH = 8 }; // Filters that are transformed together, in double precision.

static void transform_filter_batch(const struct winograd_matrices *m, int points,
                                   const float *source, float *destination, int64_t stride) {
    for (int row = 0; row < points; row++) {
        double row_transform[WINOGRAD_TAPS][FILTER_BATCH] = {0};
        for (int tap = 0; tap < FILTER_TAPS; tap++)
            for (int i = 0; i < FILTER_BATCH; i++)
                row_transform[tap % WINOGRAD_TAPS][i] +=
                    m->filter[row][tap / WINOGRAD_TAPS] * source[tap * stride + i];
        for (int column = 0; column < points; column++) {
            const double *g = m->filter[column];
            for (int i = 0; i < FILTER_BATCH; i++)
                destination[(row * points + column) * stride + i] =
                    (float)(g[0] * row_transform[0][i] + g[1] * row_transform[1][i] +
                            g[2] * row_transform[2][i]);
        }
    }
}

static int transform_filters(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        float *destination;
        const float *source;
        int64_t block_count, filter_count, tile;
    });
    struct winograd_matrices m = winograd_matrices((int)call.tile);
    int points = winograd_count_points((int)call.tile);
    for (int64_t block = begin; block < end; block++) {
        const float *source = call.source + block * FILTER_TAPS * call.filter_count;
        float *destination = call.destination + block * points * points * call.filter_count;
        for (int64_t i = 0; i < call.filter_count; i += FILTER_BATCH) {
            int64_t first = min_i64(i, call.filter_count - FILTER_BATCH);
            transform_filter_batch(&m, points, source + first, destination + first,
                                   call.filter_count);
        }
    }
    return KERNEL_OK;
}

struct work_estimate winograd_estimate_filter_work(const dim *sizes) {
    return (struct work_estimate){.task_count = sizes[0], .task_cycles = 100 * sizes[1]};
}

struct node *graph_transform_filters(struct graph *graph, struct node *filters, int tile,
                                     const struct builtin_kernel *kernel, kiln_dtype dtype) {
    struct node call = {.dtype = dtype,
                        .shape = filters->shape,
                        .operand_count = 1,
                        .operands = &filters,
                        .builtin_kernel = kernel};
    call.shape.dims[1] = (dim)winograd_count_points(tile) * winograd_count_points(tile);
    call.sizes = (struct shape){
        3, {call.shape.dims[0], shape_get_product(&call.shape, 2, call.shape.rank), tile}};
    return graph_add_call(graph, &call);
}

struct node *graph_winograd_filters(struct graph *graph, struct node *filters, int tile) {
    static const struct builtin_kernel kernel = {"winograd_filters", transform_filters,
                                                 winograd_estimate_filter_work};
    return graph_transform_filters(graph, filters, tile, &kernel, KILN_F32);
}
