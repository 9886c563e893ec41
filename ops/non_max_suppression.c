// Non-maximum suppression of boxes. Each class of each image is one task.
#include "base/cancellation.h"
#include "hlir/call.h"
#include "hlir/control.h"
#include "ops/candidate_heap.h"
#include "ops/compose.h"
#include "ops/indices.h"

enum { BOXES, SCORES, IOU_THRESHOLD, SCORE_THRESHOLD, SIGMA, OPERAND_COUNT };
enum method { GREEDY, MATRIX_LINEAR, MATRIX_GAUSSIAN, METHOD_COUNT };
enum convention { OPEN, CLOSED, PIXEL, UNORDERED };

enum {
    BLOCK_SIZE = 8,          // Boxes that are compared together, in vectors.
    SCAN_SIZE = 8,           // Scores that are skipped together if none is above the threshold.
    POLL_INTERVAL = 256,     // Candidates between two checks for cancellation.
    MAX_BOX_COUNT = 1 << 24, // The kernel returns indices as f32.
};

struct box {
    float low[2], high[2], area;
};

/// Selected boxes, as a structure of arrays. Unused lanes are finite, and are ignored.
struct box_block {
    float low[2][BLOCK_SIZE], high[2][BLOCK_SIZE], area[BLOCK_SIZE];
    float max_iou[BLOCK_SIZE]; ///< For the matrix methods: with any box of a higher score.
};

/// For soft suppression, by box.
struct decay_state {
    float score;
    int32_t compared_count; ///< The number of selected boxes that `score` accounts for.
};

struct suppression_arguments {
    /// [images, classes, 1 + 2 * max_count]: the count of selections, their indices and their
    /// scores. Entries past the count are not written.
    float *result;
    const float *boxes, *scores;
    const struct {
        float iou_threshold, score_threshold, sigma, eta;
    } *parameters;
    int64_t image_count, class_count, box_count, max_count, max_candidates;
    int64_t image_stride, class_stride; ///< Of `boxes`, in elements.
    int64_t mode;                       ///< convention * METHOD_COUNT + method
    struct cancellation *cancellation;
};

/// The state of one task.
struct selection {
    const struct suppression_arguments *call;
    enum convention convention; ///< OPEN in place of UNORDERED.
    bool has_unordered_corners;
    const float *boxes, *scores;
    candidate *heap; ///< Complemented, so that the root of the min-heap is the best candidate.
    int64_t heap_size, pop_count;
    struct box_block *blocks;
    float *selected_indices, *selected_scores;
    int64_t selected_count;
};

// ---- Overlaps

static float min_f32(float a, float b) {
    return b < a ? b : a;
}

static float max_f32(float a, float b) {
    return a < b ? b : a;
}

static inline struct box load_box(const struct selection *s, int64_t index) {
    const float *corners = s->boxes + 4 * index;
    struct box box = {{corners[0], corners[1]}, {corners[2], corners[3]}};
    for (int axis = 0; s->has_unordered_corners && axis < 2; axis++) {
        box.low[axis] = min_f32(corners[axis], corners[2 + axis]);
        box.high[axis] = max_f32(corners[axis], corners[2 + axis]);
    }
    float offset = s->convention == PIXEL, width = box.high[0] - box.low[0],
          height = box.high[1] - box.low[1];
    box.area = width < 0 || height < 0 ? 0 : (width + offset) * (height + offset);
    return box;
}

/// Returns `value` if `condition` holds, and otherwise 0. Unlike `?:`, it lets a loop with a
/// division be vectorised.
static inline float mask_f32(float value, bool condition) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= -(uint32_t)condition;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/// Computes the intersection over union of `box` with each box of `block`.
static inline void compute_ious(float *restrict ious, const struct box_block *block, struct box box,
                                enum convention convention) {
    float offset = convention == PIXEL;
    _Pragma("GCC unroll 1") for (int i = 0; i < BLOCK_SIZE; i++) {
        float width =
            min_f32(box.high[0], block->high[0][i]) - max_f32(box.low[0], block->low[0][i]);
        float height =
            min_f32(box.high[1], block->high[1][i]) - max_f32(box.low[1], block->low[1][i]);
        float intersection = (width + offset) * (height + offset);
        float iou = intersection / (box.area + block->area[i] - intersection);
        bool is_disjoint = (block->low[0][i] > box.high[0]) | (block->high[0][i] < box.low[0]) |
                           (block->low[1][i] > box.high[1]) | (block->high[1][i] < box.low[1]);
        bool has_overlap = (width > 0) & (height > 0) & (iou > 0);
        ious[i] = convention == OPEN ? mask_f32(iou, has_overlap) : mask_f32(iou, !is_disjoint);
    }
}

/// Returns the number of selected boxes in the block whose first box is `start`.
static int count_block_boxes(const struct selection *s, int64_t start) {
    return (int)min_i64(s->selected_count - start, BLOCK_SIZE);
}

static inline bool is_suppressed(const struct selection *s, struct box box, float threshold,
                                 enum convention convention) {
    for (int64_t start = 0; start < s->selected_count; start += BLOCK_SIZE) {
        float ious[BLOCK_SIZE];
        compute_ious(ious, &s->blocks[start / BLOCK_SIZE], box, convention);
        int count = count_block_boxes(s, start), match_count = 0;
        _Pragma("GCC unroll 1") for (int i = 0; i < BLOCK_SIZE; i++) match_count +=
            (i < count) & !(ious[i] <= threshold);
        if (match_count)
            return true;
    }
    return false;
}

// ---- Candidates

static candidate make_heap_item(float score, int64_t index) {
    return ~make_candidate(get_float_key(score), index);
}

static bool is_any_score_above(const float *scores, float threshold) {
    int count = 0;
    _Pragma("GCC unroll 1") for (int i = 0; i < SCAN_SIZE; i++) count += scores[i] > threshold;
    return count > 0;
}

static void build_heap(struct selection *s) {
    float threshold = s->call->parameters->score_threshold;
    int64_t box_count = s->call->box_count, size = 0;
    for (int64_t start = 0; start < box_count; start += SCAN_SIZE) {
        if (start + SCAN_SIZE <= box_count && !is_any_score_above(s->scores + start, threshold))
            continue;
        for (int64_t i = start; i < min_i64(start + SCAN_SIZE, box_count); i++)
            if (s->scores[i] > threshold)
                s->heap[size++] = make_heap_item(s->scores[i], i);
    }
    for (int64_t root = size / 2 - 1; root >= 0; root--)
        sift_down(s->heap, size, root, s->heap[root]);
    s->heap_size = size;
}

/// Returns the index of the best remaining candidate, or -1 if the selection is complete.
static int64_t get_best_candidate(const struct selection *s) {
    const struct suppression_arguments *call = s->call;
    bool is_complete = s->heap_size == 0 || s->selected_count == call->max_count ||
                       s->pop_count == call->max_candidates;
    if (is_complete || (s->pop_count % POLL_INTERVAL == POLL_INTERVAL - 1 && call->cancellation &&
                        cancellation_poll(call->cancellation)))
        return -1;
    return get_candidate_index(~s->heap[0]);
}

static void pop_candidate(struct selection *s) {
    s->pop_count++;
    s->heap_size--;
    sift_down(s->heap, s->heap_size, 0, s->heap[s->heap_size]);
}

static inline void select_box(struct selection *s, int64_t index, struct box box, float score,
                              float max_iou) {
    struct box_block *block = &s->blocks[s->selected_count / BLOCK_SIZE];
    int64_t lane = s->selected_count % BLOCK_SIZE;
    if (lane == 0)
        *block = (struct box_block){0};
    for (int axis = 0; axis < 2; axis++) {
        block->low[axis][lane] = box.low[axis];
        block->high[axis][lane] = box.high[axis];
    }
    block->area[lane] = box.area;
    block->max_iou[lane] = max_iou;
    s->selected_indices[s->selected_count] = (float)index;
    s->selected_scores[s->selected_count++] = score;
}

// ---- Methods

static void select_greedily(struct selection *s) {
    float threshold = s->call->parameters->iou_threshold, eta = s->call->parameters->eta;
    for (int64_t index; (index = get_best_candidate(s)) >= 0; pop_candidate(s)) {
        struct box box = load_box(s, index);
        // The constant lets the compiler specialise the common case.
        if (s->convention == OPEN ? is_suppressed(s, box, threshold, OPEN)
                                  : is_suppressed(s, box, threshold, s->convention))
            continue;
        select_box(s, index, box, s->scores[index], 0);
        if (eta < 1 && threshold > 0.5F)
            threshold *= eta;
    }
}

/// Decays `state` by each box that was selected since its last update, latest first.
static void update_soft_score(const struct selection *s, struct box box,
                              struct decay_state *state) {
    float scale = -0.5F / s->call->parameters->sigma, ious[BLOCK_SIZE];
    for (int64_t i = s->selected_count - 1; i >= state->compared_count; i--) {
        if (i == s->selected_count - 1 || i % BLOCK_SIZE == BLOCK_SIZE - 1)
            compute_ious(ious, &s->blocks[i / BLOCK_SIZE], box, s->convention);
        float iou = ious[i % BLOCK_SIZE];
        if (iou > 0)
            state->score *= expf(scale * iou * iou);
    }
    state->compared_count = (int32_t)s->selected_count;
}

/// Scores are decayed lazily: a candidate is selected once it is the best with a current score.
static void select_softly(struct selection *s, struct decay_state *states) {
    for (int64_t i = 0; i < s->heap_size; i++) {
        int64_t index = get_candidate_index(~s->heap[i]);
        states[index] = (struct decay_state){s->scores[index], 0};
    }
    for (int64_t index; (index = get_best_candidate(s)) >= 0;) {
        struct decay_state *state = &states[index];
        float previous_score = state->score;
        struct box box = load_box(s, index);
        update_soft_score(s, box, state);
        if (state->score == previous_score)
            select_box(s, index, box, state->score, 0);
        if (state->score != previous_score && state->score > s->call->parameters->score_threshold)
            sift_down(s->heap, s->heap_size, 0, make_heap_item(state->score, index));
        else
            pop_candidate(s);
    }
}

/// Selects every candidate, with its score times the smallest decay by any earlier one. The
/// Gaussian decay is monotonic in its exponent, so only the smallest exponent is exponentiated.
static void select_by_matrix(struct selection *s, bool is_gaussian) {
    float sigma = s->call->parameters->sigma;
    for (int64_t index; (index = get_best_candidate(s)) >= 0; pop_candidate(s)) {
        struct box box = load_box(s, index);
        float max_iou = 0, min_decay = is_gaussian ? 0 : 1, ious[BLOCK_SIZE];
        for (int64_t start = 0; start < s->selected_count; start += BLOCK_SIZE) {
            const struct box_block *block = &s->blocks[start / BLOCK_SIZE];
            compute_ious(ious, block, box, s->convention);
            for (int i = 0; i < count_block_boxes(s, start); i++) {
                float iou = ious[i], other = block->max_iou[i];
                max_iou = max_f32(max_iou, iou);
                min_decay = min_f32(min_decay, is_gaussian ? (other * other - iou * iou) * sigma
                                                           : (1 - iou) / (1 - other));
            }
        }
        select_box(s, index, box, s->scores[index] * (is_gaussian ? expf(min_decay) : min_decay),
                   max_iou);
    }
}

// ---- The kernel

/// The scratch memory holds the heap, the decay states and the blocks, in that order.
static int run_suppression(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    CALL_ARGUMENTS(suppression_arguments);
    enum method method = call.mode % METHOD_COUNT;
    enum convention convention = call.mode / METHOD_COUNT;
    struct decay_state *states = (struct decay_state *)((candidate *)scratch + call.box_count);
    for (int64_t task = begin; task < end; task++) {
        float *row = call.result + task * (1 + 2 * call.max_count);
        struct selection s = {.call = &call,
                              .convention = convention == UNORDERED ? OPEN : convention,
                              .has_unordered_corners = convention == UNORDERED,
                              .boxes = call.boxes + task / call.class_count * call.image_stride +
                                       task % call.class_count * call.class_stride,
                              .scores = call.scores + task * call.box_count,
                              .heap = scratch,
                              .blocks = (struct box_block *)(states + call.box_count),
                              .selected_indices = row + 1,
                              .selected_scores = row + 1 + call.max_count};
        build_heap(&s);
        if (method != GREEDY)
            select_by_matrix(&s, method == MATRIX_GAUSSIAN);
        else if (call.parameters->sigma > 0)
            select_softly(&s, states);
        else
            select_greedily(&s);
        row[0] = (float)s.selected_count;
    }
    return 0;
}

static struct work_estimate estimate_suppression_work(const dim *sizes) {
    dim box_count = sizes[2], block_count = dim_add(dim_div(sizes[3], BLOCK_SIZE), 1);
    return (struct work_estimate){
        dim_mul(sizes[0], sizes[1]), dim_add(dim_mul(box_count, 4), dim_mul(sizes[3], 100)),
        dim_add(dim_mul(box_count, sizeof(candidate) + sizeof(struct decay_state)),
                dim_mul(block_count, sizeof(struct box_block)))};
}

// ---- Lowering

static void check_shapes(struct graph *graph, const struct node *boxes, const struct node *scores) {
    require_rank(boxes, 4, "boxes");
    require_rank(scores, 3, "scores");
    for (int axis = 0; axis < 2; axis++)
        graph_add_check(graph, SIZE_BROADCASTS, boxes->shape.dims[axis], scores->shape.dims[axis],
                        "the image and class counts of boxes must be 1 or those of scores");
    graph_add_check(graph, SIZES_EQUAL, boxes->shape.dims[2], scores->shape.dims[2],
                    "boxes and scores must have the same box count");
    graph_add_check(graph, SIZES_EQUAL, boxes->shape.dims[3], 4,
                    "each box must have 4 coordinates");
    graph_add_check(graph, SIZE_AT_MOST, scores->shape.dims[2], MAX_BOX_COUNT,
                    "the box count must be at most 2^24");
}

static struct node *stack_parameters(const struct lowering *l) {
    static const char *const names[] = {"iou_threshold", "score_threshold", "sigma"};
    struct node *parameters[COUNT_OF(names) + 1];
    for (int i = 0; i < COUNT_OF(names); i++) {
        parameters[i] = l->operands[IOU_THRESHOLD + i];
        require_rank(parameters[i], 0, names[i]);
    }
    parameters[COUNT_OF(names)] =
        compose_full_like(l->graph, parameters[0], lowering_get_attribute(l, "eta")->as.real);
    return compose_stack(l->graph, parameters, COUNT_OF(parameters), 0);
}

/// Returns the stride of `axis` of `boxes`, which is 0 if the axis broadcasts.
static dim get_broadcast_stride(const struct node *boxes, int axis) {
    dim is_repeated = dim_min(dim_max(dim_add(boxes->shape.dims[axis], -1), 0), 1);
    return dim_mul(is_repeated, shape_get_product(&boxes->shape, axis + 1, boxes->shape.rank));
}

/// Adds the indices as a result and returns the scores, both padded to the largest count in `rows`,
/// which is the kernel's result.
static struct node *unpack_selections(const struct lowering *l, struct node *rows, dim max_count) {
    struct graph *graph = l->graph;
    struct node *counts = graph_cast(graph, graph_slice(graph, rows, 2, 0, 1, 1), KILN_I32);
    struct node *largest_count = compose_with_scalar(
        graph, ELEMENTWISE_MAX,
        graph_reduce_axes(graph, ELEMENTWISE_MAX, counts, INDEX_VAR_BIT(3) - 1), 0);
    dim length = graph_bind_size(graph, largest_count, 0, lowering_get_symbol_name(l, 0), false);
    struct node *indices = graph_cast(graph, graph_slice(graph, rows, 2, 1, 1, length), KILN_I32);
    struct node *scores = graph_slice(graph, rows, 2, dim_add(max_count, 1), 1, length);
    struct node *is_selected = compose_binary(
        graph, ELEMENTWISE_LESS, compose_iota(graph, KILN_I32, &indices->shape, 2), counts);
    lowering_add_result(
        l, graph_select(graph, is_selected, indices, compose_full_like(graph, indices, -1)));
    return graph_select(graph, is_selected, scores, compose_full_like(graph, scores, -INFINITY));
}

static struct node *lower_non_max_suppression(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"non_max_suppression", run_suppression,
                                                 estimate_suppression_work};
    struct graph *graph = l->graph;
    struct node *boxes = l->operands[BOXES], *scores = l->operands[SCORES];
    check_shapes(graph, boxes, scores);
    const dim *sizes = scores->shape.dims;
    int64_t limit = lowering_get_integer(l, "max_candidates");
    dim max_candidates = limit < 0 ? sizes[2] : dim_min(sizes[2], limit);
    dim max_count = require_non_negative_size(
        graph, lowering_get_attribute(l, "max_count")->as.integer, "max_count cannot be negative");
    max_count = dim_min(max_count, max_candidates);
    int mode =
        lowering_get_choice(l, "convention") * METHOD_COUNT + lowering_get_choice(l, "method");
    struct node *result = graph_add_call(
        graph, &(struct node){.dtype = KILN_F32,
                              .shape = {3, {sizes[0], sizes[1], dim_add(dim_mul(max_count, 2), 1)}},
                              .operand_count = 3,
                              .operands = (struct node *[]){boxes, scores, stack_parameters(l)},
                              .builtin_kernel = &kernel,
                              .sizes = {8,
                                        {sizes[0], sizes[1], sizes[2], max_count, max_candidates,
                                         get_broadcast_stride(boxes, 0),
                                         get_broadcast_stride(boxes, 1), mode}}});
    return unpack_selections(l, result, max_count);
}

const struct op suppression_ops[] = {
    {"non_max_suppression", OPERAND_COUNT, 1U << KILN_F32, lower_non_max_suppression,
     ATTRIBUTES(REQUIRED("max_count", INT), OPTIONAL("max_candidates", INT, .integer = -1),
                CHOICE("method", "greedy", "matrix_linear|matrix_gaussian"),
                CHOICE("convention", "open", "closed|pixel|unordered"),
                OPTIONAL("eta", REAL, .real = 1), SYMBOL),
     .operand_names = "boxes scores iou_threshold score_threshold sigma",
     .doc =
         "Selects boxes for each class of each image. scores is [images, classes, n], and boxes "
         "is [images or 1, classes or 1, n, 4], with the low corner first. The candidates are "
         "the boxes that score above score_threshold, best first and then by index, and at most "
         "`max_candidates` unless that is negative. The two results are the i32 indices and the "
         "scores of the first `max_count` selections, padded with -1 and -inf to the largest count "
         "of any class. The method greedy drops a box whose IoU with a selected one is "
         "above iou_threshold, which each selection multiplies by an `eta` below 1 while it is "
         "above 0.5. If sigma is positive, it multiplies the score by exp(-IoU^2 / (2 sigma)) "
         "instead (Soft-NMS). The matrix methods select every candidate, with the decayed score "
         "of Matrix NMS. In the convention closed, touching boxes without area suppress each "
         "other, and pixel also adds 1 to each width and height. The convention unordered is open, "
         "for boxes that are given by any two opposite corners."},
    {0},
};
