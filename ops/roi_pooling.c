// Pooling of regions of interest to a fixed size. The kernels are channels-last, so that their
// inner loops are vectorised, and each row of bins of each region is one task.
#include "base/integer.h"
#include "hlir/call.h"
#include "ops/compose.h"
#include "ops/indices.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { IS_ALIGNED = 1, IS_MAX = 2 };

/// Bounds the samples per bin and axis, and so the time that a huge box takes.
enum { MAX_SAMPLE_COUNT = 1024, MAX_TAP_COUNT = 2 * MAX_SAMPLE_COUNT };

struct roi_arguments {
    float *result;  ///< [regions, output_height, output_width, channels]
    const float *x; ///< [images, height, width, channels]
    const float *boxes;
    const int64_t *image_indices;
    int64_t region_count, height, width, channel_count, output_height, output_width;
    int64_t sampling_ratio, flags;
};

static const float *get_region_image(const struct roi_arguments *call, int64_t region) {
    return call->x + call->image_indices[region] * call->height * call->width * call->channel_count;
}

static void fill_channels(float *bin, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++)
        bin[i] = value;
}

static inline void accumulate_max(float *restrict bin, const float *restrict pixel, int64_t count,
                                  float weight, bool propagates_nan) {
    for (int64_t i = 0; i < count; i++) {
        float value = weight * pixel[i];
        bin[i] = (value > bin[i]) | (propagates_nan & (value != value)) ? value : bin[i];
    }
}

// ---- roi_align

/// The pixels that one bin reads along one axis. Bilinear weights are separable, so the bin reads
/// each pair of a row tap and a column tap.
struct taps {
    int count, sample_count;
    bool has_outside_sample;
    struct tap {
        int32_t index;
        float weight;
    } items[MAX_TAP_COUNT];
};

/// A mean needs only the total weight of a pixel, which can be in either of the last two taps.
static void add_tap(struct taps *taps, int64_t index, float weight, bool merges) {
    for (int i = taps->count - 1; merges && i >= 0 && i >= taps->count - 2; i--)
        if (taps->items[i].index == index) {
            taps->items[i].weight += weight;
            return;
        }
    taps->items[taps->count++] = (struct tap){(int32_t)index, weight};
}

/// `axis` is 0 for x and 1 for y, as in `box`.
static void compute_taps(struct taps *taps, const struct roi_arguments *call, const float *box,
                         int axis, int64_t bin_index) {
    int64_t size = axis ? call->height : call->width;
    float offset = call->flags & IS_ALIGNED ? 0.5F : 0, start = box[axis] - offset;
    float extent = box[2 + axis] - offset - start;
    if (!(call->flags & IS_ALIGNED) && extent < 1)
        extent = 1;
    float bin_size = extent / (float)(axis ? call->output_height : call->output_width);
    taps->sample_count = call->sampling_ratio > 0      ? (int)call->sampling_ratio
                         : bin_size > MAX_SAMPLE_COUNT ? MAX_SAMPLE_COUNT
                         : bin_size > 0                ? (int)ceilf(bin_size)
                                                       : 0;
    taps->count = 0;
    taps->has_outside_sample = false;
    for (int i = 0; i < taps->sample_count; i++) {
        float coordinate = start + (float)bin_index * bin_size +
                           ((float)i + 0.5F) * bin_size / (float)taps->sample_count;
        if (!(coordinate >= -1 && coordinate <= (float)size) || size == 0) {
            taps->has_outside_sample = true;
            continue;
        }
        int64_t low = clamp_i64((int64_t)coordinate, 0, size - 1);
        float fraction = coordinate > 0 && low < size - 1 ? coordinate - (float)low : 0;
        add_tap(taps, low, 1 - fraction, !(call->flags & IS_MAX));
        add_tap(taps, min_i64(low + 1, size - 1), fraction, !(call->flags & IS_MAX));
    }
}

/// Computes `count` channels of a mean. If `count` is a small constant, the sums stay in registers.
static inline void average_channels(float *restrict bin, const float *restrict image, int count,
                                    const struct roi_arguments *call, const struct taps *rows,
                                    const struct taps *columns) {
    enum { MAX_COUNT = 32 };
    float sums[MAX_COUNT] = {0};
    for (int i = 0; i < rows->count; i++)
        for (int j = 0; j < columns->count; j++) {
            int64_t pixel = rows->items[i].index * call->width + columns->items[j].index;
            float weight = rows->items[i].weight * columns->items[j].weight;
            for (int k = 0; k < count; k++)
                sums[k] += weight * image[pixel * call->channel_count + k];
        }
    float scale = 1 / (float)max_i64((int64_t)rows->sample_count * columns->sample_count, 1);
    for (int k = 0; k < count; k++)
        bin[k] = sums[k] * scale;
}

static void compute_mean_bin(float *bin, const float *image, const struct roi_arguments *call,
                             const struct taps *rows, const struct taps *columns) {
    int64_t channel = 0;
    for (; channel + 32 <= call->channel_count; channel += 32)
        average_channels(bin + channel, image + channel, 32, call, rows, columns);
    for (; channel + 4 <= call->channel_count; channel += 4)
        average_channels(bin + channel, image + channel, 4, call, rows, columns);
    for (; channel < call->channel_count; channel++)
        average_channels(bin + channel, image + channel, 1, call, rows, columns);
}

static void compute_max_bin(float *bin, const float *image, const struct roi_arguments *call,
                            const struct taps *rows, const struct taps *columns) {
    bool includes_zero = rows->has_outside_sample || columns->has_outside_sample ||
                         rows->count == 0 || columns->count == 0;
    fill_channels(bin, call->channel_count, includes_zero ? 0 : -INFINITY);
    for (int i = 0; i < rows->count; i++)
        for (int j = 0; j < columns->count; j++) {
            int64_t pixel = rows->items[i].index * call->width + columns->items[j].index;
            accumulate_max(bin, image + pixel * call->channel_count, call->channel_count,
                           rows->items[i].weight * columns->items[j].weight, true);
        }
}

static int run_roi_align(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    CALL_ARGUMENTS(roi_arguments);
    struct taps *rows = scratch, *columns = rows + 1;
    for (int64_t task = begin; task < end; task++) {
        int64_t region = task / call.output_height;
        const float *box = call.boxes + 4 * region, *image = get_region_image(&call, region);
        compute_taps(rows, &call, box, 1, task % call.output_height);
        for (int64_t column = 0; column < call.output_width; column++) {
            float *bin = call.result + (task * call.output_width + column) * call.channel_count;
            compute_taps(columns, &call, box, 0, column);
            (call.flags & IS_MAX ? compute_max_bin : compute_mean_bin)(bin, image, &call, rows,
                                                                       columns);
        }
    }
    return 0;
}

// ---- roi_pool

struct pixel_range {
    int64_t begin, end;
};

/// Returns `coordinate`, which is integral, clamped to [0, size]. A NaN gives 0.
static int64_t clamp_coordinate(float coordinate, int64_t size) {
    return coordinate >= (float)size ? size : coordinate > 0 ? (int64_t)coordinate : 0;
}

/// `first` and `last` are the inclusive bounds of the region along an axis of `size`.
static struct pixel_range get_bin_range(float first, float last, int64_t bin_index,
                                        int64_t bin_count, int64_t size) {
    float bin_size = (last > first ? last - first + 1 : 1) / (float)bin_count;
    return (struct pixel_range){
        clamp_coordinate(first + floorf((float)bin_index * bin_size), size),
        clamp_coordinate(first + ceilf((float)(bin_index + 1) * bin_size), size)};
}

static int run_roi_pool(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS(roi_arguments);
    for (int64_t task = begin; task < end; task++) {
        int64_t region = task / call.output_height;
        const float *box = call.boxes + 4 * region, *image = get_region_image(&call, region);
        float left = roundf(box[0]), top = roundf(box[1]), right = roundf(box[2]),
              bottom = roundf(box[3]);
        struct pixel_range rows =
            get_bin_range(top, bottom, task % call.output_height, call.output_height, call.height);
        for (int64_t column = 0; column < call.output_width; column++) {
            float *bin = call.result + (task * call.output_width + column) * call.channel_count;
            struct pixel_range columns =
                get_bin_range(left, right, column, call.output_width, call.width);
            bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
            fill_channels(bin, call.channel_count, is_empty ? 0 : -FLT_MAX);
            for (int64_t y = rows.begin; y < rows.end; y++)
                for (int64_t x = columns.begin; x < columns.end; x++)
                    accumulate_max(bin, image + (y * call.width + x) * call.channel_count,
                                   call.channel_count, 1, false);
        }
    }
    return 0;
}

// ---- Lowering

static struct work_estimate estimate_roi_work(const dim *sizes) {
    dim bin_cycles = dim_add(dim_mul(sizes[3], 3), 100);
    return (struct work_estimate){dim_mul(sizes[0], sizes[4]), dim_mul(sizes[5], bin_cycles),
                                  2 * sizeof(struct taps)};
}

static struct node *build_roi_call(const struct lowering *l, const struct builtin_kernel *kernel,
                                   int64_t sampling_ratio, int flags) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0], *indices = l->operands[2];
    struct node *boxes = compose_with_scalar(graph, ELEMENTWISE_MUL, l->operands[1],
                                             lowering_get_attribute(l, "spatial_scale")->as.real);
    require_rank(x, 4, "x");
    require_rank(indices, 1, "image_indices");
    require_rank(boxes, 2, "boxes");
    dim region_count = boxes->shape.dims[0];
    graph_add_check(graph, SIZES_EQUAL, boxes->shape.dims[1], 4,
                    "each box must have 4 coordinates");
    graph_add_check(graph, SIZES_EQUAL, indices->shape.dims[0], region_count,
                    "image_indices must have one element for each box");
    const dim *sizes = x->shape.dims;
    graph_add_check(graph, SIZE_AT_MOST, dim_max(sizes[2], sizes[3]), INT32_MAX,
                    "the height and the width of x must fit i32");
    int64_t height = lowering_get_integer(l, "output_height"),
            width = lowering_get_integer(l, "output_width");
    REQUIRE(height > 0 && width > 0,
            "output_height is %" PRId64 " and output_width is %" PRId64
            ", but both must be positive",
            height, width);
    struct node *operands[] = {
        graph_move_axis(graph, x, 1, 3), boxes,
        graph_cast(graph, normalize_indices(graph, indices, sizes[0], 0), KILN_I64)};
    struct node call = {
        .dtype = KILN_F32,
        .shape = {4, {region_count, height, width, sizes[1]}},
        .operand_count = COUNT_OF(operands),
        .operands = operands,
        .builtin_kernel = kernel,
        .sizes = {
            8, {region_count, sizes[2], sizes[3], sizes[1], height, width, sampling_ratio, flags}}};
    return graph_move_axis(graph, graph_add_call(graph, &call), 3, 1);
}

static struct node *lower_roi_align(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"roi_align", run_roi_align, estimate_roi_work};
    int64_t sampling_ratio = lowering_get_integer(l, "sampling_ratio");
    REQUIRE(sampling_ratio >= 0 && sampling_ratio <= MAX_SAMPLE_COUNT,
            "sampling_ratio is %" PRId64 ", but must be in [0, %d]", sampling_ratio,
            MAX_SAMPLE_COUNT);
    int flags = (lowering_get_attribute(l, "aligned")->as.boolean ? IS_ALIGNED : 0) |
                (lowering_get_choice(l, "mode") ? IS_MAX : 0);
    return build_roi_call(l, &kernel, sampling_ratio, flags);
}

static struct node *lower_roi_pool(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"roi_pool", run_roi_pool, estimate_roi_work};
    return build_roi_call(l, &kernel, 0, 0);
}

#define REGION_ATTRIBUTES                                                                          \
    REQUIRED("output_height", INT), REQUIRED("output_width", INT),                                 \
        OPTIONAL("spatial_scale", REAL, .real = 1)

const struct op roi_pooling_ops[] = {
    {"roi_align", 3, 1U << KILN_F32, lower_roi_align,
     ATTRIBUTES(REGION_ATTRIBUTES, OPTIONAL("sampling_ratio", INT, .integer = 0),
                OPTIONAL("aligned", BOOL, .boolean = true), CHOICE("mode", "avg", "max")),
     .operand_constraints = "xxi", .operand_names = "x boxes image_indices",
     .doc = "Pools a region of an image of the NCHW x for each row (x1, y1, x2, y2) of boxes, "
            "times `spatial_scale`, into [regions, channels, output_height, output_width]. A bin "
            "is the mean of `sampling_ratio` bilinear samples along each axis, or if that is 0, of "
            "one for each pixel, up to 1024. `aligned` moves the boxes by -0.5; without it they "
            "are at least 1 pixel wide. The mode max takes the largest weighted pixel of any "
            "sample, as in ONNX."},
    {"roi_pool", 3, 1U << KILN_F32, lower_roi_pool, ATTRIBUTES(REGION_ATTRIBUTES),
     .operand_constraints = "xxi", .operand_names = "x boxes image_indices",
     .doc = "As roi_align, but the scaled corners are rounded to pixels, which the region "
            "includes, and a bin is the maximum of its pixels, or 0 if it has none. A NaN is "
            "ignored."},
    {0},
};
