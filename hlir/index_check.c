#include "hlir/index_check.h"

#include "base/text.h"

#include <inttypes.h>

/// An index check's `wrapped_axis_code` is 0 if its indices were not wrapped, and otherwise this
/// constant plus its axis.
enum { WRAPPED_AXIS_BASE = 1 - NO_AXIS };

/// Returns a string constant, as graph_add_check requires.
static const char *get_axis_suffix(int axis) {
    static const char *const suffixes[MAX_RANK] = {" for axis 0", " for axis 1", " for axis 2",
                                                   " for axis 3", " for axis 4", " for axis 5",
                                                   " for axis 6", " for axis 7"};
    return axis == NO_AXIS ? "" : suffixes[axis];
}

struct node *graph_wrap_indices(struct graph *graph, struct node *indices, struct node *sizes,
                                int axis) {
    struct node *zeros = graph_add_splat(graph, indices->dtype, &indices->shape, (scalar){0});
    struct node *is_negative = graph_add_binary(graph, ELEMENTWISE_LESS, indices, zeros);
    struct node *operands[] = {
        graph_select(graph, is_negative, graph_add_binary(graph, ELEMENTWISE_ADD, indices, sizes),
                     indices),
        sizes};
    return graph_add_node(graph, &(struct node){NODE_ELEMENTWISE, indices->dtype, indices->shape,
                                                ELEMENTWISE_CHECK_INDEX,
                                                .wrapped_axis_code = WRAPPED_AXIS_BASE + axis,
                                                .operand_count = 2, .operands = operands});
}

void graph_check_index(struct graph *graph, int64_t index, dim size, int axis) {
    graph_add_check(graph, INDEX_IN_RANGE, index, size, get_axis_suffix(axis));
}

const char *index_check_describe(const struct node *check, int64_t index, int64_t size) {
    if (check->wrapped_axis_code == 0)
        return format_index_error(index, 0, size, "");
    return format_index_error(index < 0 ? index - size : index, -size, size,
                              get_axis_suffix(check->wrapped_axis_code - WRAPPED_AXIS_BASE));
}

const char *format_index_error(int64_t index, int64_t begin, int64_t end, const char *suffix) {
    return scratch_format("index %" PRId64 " is out of range [%" PRId64 ", %" PRId64 ")%s", index,
                          begin, end, suffix);
}
