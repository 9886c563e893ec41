#include "hlir/evaluate_node.h"

#include "base/error.h"
#include "base/integer.h"
#include "hlir/evaluate_strided.h"
#include "hlir/index_check.h"
#include "hlir/view.h"

#include <string.h>

enum { ROW_LENGTH = DIM_MAX_ROW_LENGTH }; // Elements per batch, along one axis.
enum { MIN_PARALLEL_ELEMENTS = 1 << 15 }; // Smaller nodes use one thread.

/// Reads the elements of a node, or of a view's source, at a symbolic offset.
struct reader {
    kiln_dtype dtype;
    const char *data; ///< NULL for a splat.
    scalar splat_value;
    dim offset;
    int index_var; ///< The variable that advances along a row.
    bool is_linear;
    dim stride;
};

static struct reader make_reader(const struct evaluator *e, const struct node *node,
                                 const struct shape *index, int index_var) {
    const struct node *source = node_get_source(node);
    struct reader reader = {.dtype = node->dtype, .index_var = index_var};
    if (!node_is_splat(node, &reader.splat_value))
        reader.data = e->values ? e->values[source->id].data : constant_load_data(source);
    reader.offset = dim_substitute_index(view_get_offset(e->graph, node), index);
    reader.is_linear = dim_get_stride(reader.offset, index_var, &reader.stride);
    return reader;
}

/// Reads `count` elements into `row`, starting at the current index.
static void read_row(const struct evaluator *e, const struct reader *reader, scalar *row,
                     int64_t count) {
    if (!reader->data) {
        for (int64_t i = 0; i < count; i++)
            row[i] = reader->splat_value;
    } else if (reader->is_linear) {
        int64_t start = dim_evaluate(e->bindings, reader->offset) * dtype_get_size(reader->dtype);
        scalars_load(row, reader->dtype, reader->data + start,
                     dim_evaluate(e->bindings, reader->stride), count);
    } else {
        int64_t offsets[ROW_LENGTH];
        dim_evaluate_row(e->bindings, reader->offset, reader->index_var, offsets, count);
        scalars_gather(row, reader->dtype, reader->data, offsets, count);
    }
}

// ---- Iteration over an index space

/// Iterates consecutive index variables over the box `sizes`, one row at a time.
struct row_iterator {
    int64_t *index;
    struct shape sizes;
    int axis;      ///< The axis along which rows lie.
    int64_t count; ///< The current row's length; 0 at the end.
};

/// Returns the last axis of at least 16 elements, or else the longest axis.
static int choose_row_axis(const struct shape *sizes) {
    int best = 0;
    for (int axis = 1; axis < sizes->rank; axis++)
        if (sizes->dims[axis] >= min_i64(sizes->dims[best], 16))
            best = axis;
    return best;
}

static int64_t count_iterations(const struct shape *sizes, int axis, int row_axis) {
    return axis == row_axis ? ceil_divide(sizes->dims[axis], ROW_LENGTH) : sizes->dims[axis];
}

static int64_t count_rows(const struct shape *sizes, int row_axis) {
    int64_t rows = 1;
    for (int axis = 0; axis < sizes->rank; axis++)
        rows *= max_i64(count_iterations(sizes, axis, row_axis), 0);
    return rows;
}

static struct row_iterator make_row_iterator(const struct evaluator *e, int first_var,
                                             struct shape sizes, int axis, int64_t row) {
    if (sizes.rank == 0)
        shape_append(&sizes, 1);
    struct row_iterator iterator = {
        .index = e->bindings->index_values + first_var, .sizes = sizes, .axis = axis};
    for (int i = sizes.rank - 1; i >= 0; i--) {
        int64_t iteration_count = count_iterations(&sizes, i, axis);
        if (iteration_count <= 0)
            return iterator;
        iterator.index[i] = row % iteration_count * (i == axis ? ROW_LENGTH : 1);
        row /= iteration_count;
    }
    iterator.count = min_i64(sizes.dims[axis] - iterator.index[axis], ROW_LENGTH);
    return iterator;
}

static void advance_row_iterator(struct row_iterator *iterator) {
    int axis = iterator->sizes.rank - 1;
    for (; axis >= 0; axis--) {
        iterator->index[axis] += axis == iterator->axis ? ROW_LENGTH : 1;
        if (iterator->index[axis] < iterator->sizes.dims[axis])
            break;
        iterator->index[axis] = 0;
    }
    int64_t remaining = iterator->sizes.dims[iterator->axis] - iterator->index[iterator->axis];
    iterator->count = axis < 0 ? 0 : min_i64(remaining, ROW_LENGTH);
}

// ---- Arithmetic

static void apply_op(enum elementwise_op op, kiln_dtype dtype, scalar *a, const scalar *b,
                     int64_t count) {
    const struct elementwise_op_info *info = &elementwise_ops[op];
    // Fast path: scales are folded into nearly every weight, so a call per element is too slow.
    if (op == ELEMENTWISE_MUL && dtype_is_floating(dtype)) {
        for (int64_t i = 0; i < count; i++)
            a[i].floating *= b[i].floating;
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        if (!dtype_is_floating(dtype))
            a[i].integer =
                info->evaluate_integer(a[i].integer, info->arity == 2 ? b[i].integer : 0);
        else if (info->evaluate_unary)
            a[i].floating = info->evaluate_unary(a[i].floating);
        else if (info->is_comparison)
            a[i].integer = info->evaluate_binary(a[i].floating, b[i].floating) != 0;
        else
            a[i].floating = info->evaluate_binary(a[i].floating, b[i].floating);
    }
}

/// Applies the op of `node` to the operands in `rows`, and writes the results to rows[0].
static void compute_elementwise_row(const struct node *node, scalar rows[3][ROW_LENGTH],
                                    int64_t count) {
    kiln_dtype from = node->operands[0]->dtype;
    if (node->op == ELEMENTWISE_SELECT) {
        for (int64_t i = 0; i < count; i++)
            rows[0][i] = rows[0][i].integer ? rows[1][i] : rows[2][i];
    } else if (node->op == ELEMENTWISE_CAST) {
        for (int64_t i = 0; i < count; i++)
            rows[0][i] = scalar_cast(rows[0][i], from, node->dtype);
    } else if (node->op == ELEMENTWISE_CHECK_INDEX) {
        for (int64_t i = 0; i < count; i++)
            REQUIRE(rows[0][i].integer >= 0 && rows[0][i].integer < rows[1][i].integer, "%s",
                    index_check_describe(node, rows[0][i].integer, rows[1][i].integer));
    } else if (is_quantization_op(node->op)) {
        for (int64_t i = 0; i < count; i++)
            rows[0][i] = evaluate_quantization(node->op, node->operands[2]->dtype, rows[0][i],
                                               rows[1][i].floating, rows[2][i].integer);
    } else if (node->op != ELEMENTWISE_COPY) {
        apply_op(node->op, from, rows[0], rows[1], count);
    }
}

/// Returns the element of the reduction or contraction `node` at the current index.
static scalar compute_reduction(const struct evaluator *e, const struct node *node,
                                const struct reader *readers) {
    enum elementwise_op op = node->kind == NODE_CONTRACT ? ELEMENTWISE_ADD : node->op;
    scalar accumulator = get_reduction_identity(op, node->dtype), rows[2][ROW_LENGTH];
    struct row_iterator iterator = make_row_iterator(
        e, FIRST_REDUCTION_VAR, shape_evaluate(e->bindings, &node->access->reduction_extents),
        readers[0].index_var - FIRST_REDUCTION_VAR, 0);
    for (; iterator.count; advance_row_iterator(&iterator)) {
        for (int i = 0; i < node->operand_count; i++)
            read_row(e, &readers[i], rows[i], iterator.count);
        if (node->kind == NODE_CONTRACT)
            apply_op(ELEMENTWISE_MUL, node->dtype, rows[0], rows[1], iterator.count);
        for (int64_t i = 0; i < iterator.count; i++) {
            apply_op(op, node->dtype, &rows[0][i], &accumulator, 1);
            accumulator = rows[0][i];
        }
    }
    return accumulator;
}

/// Returns the element at the current index, for node kinds that are not computed by rows.
static scalar compute_element(const struct evaluator *e, const struct node *node,
                              const struct reader *readers) {
    if (node->kind == NODE_INDEX)
        return (scalar){.integer = dim_evaluate(e->bindings, node->index_expression)};
    if (node->kind != NODE_GATHER)
        return compute_reduction(e, node, readers);
    scalar value = {0};
    read_row(e, &readers[1], &value, 1);
    e->bindings->index_values[GATHER_VAR] = value.integer;
    read_row(e, &readers[0], &value, 1);
    return value;
}

// ---- Nodes

static struct reader make_operand_reader(const struct evaluator *e, const struct node *node, int i,
                                         int axis) {
    const struct node *operand = node->operands[i];
    if (!node_uses_access(node, i))
        return make_reader(e, operand, &(struct shape){0}, axis);
    int reduction_axis = (int)max_i64(node->access->reduction_vars.rank - 1, 0);
    return make_reader(e, operand, &node->access->index[i], FIRST_REDUCTION_VAR + reduction_axis);
}

void evaluator_execute(const struct evaluator *e, int64_t element_count, kernel_function *function,
                       int64_t *arguments, int64_t row_count) {
    if (e->executor.run)
        e->executor.run(e->executor.state, function, arguments, row_count,
                        element_count >= MIN_PARALLEL_ELEMENTS);
    else
        function(arguments, 0, row_count, NULL);
}

/// The arguments of fill_rows, which writes the elements of `node` into `data`, a tensor of shape
/// `destination_shape`.
struct fill_task {
    const struct evaluator *evaluator;
    const struct node *node;
    bool is_copy; ///< Whether `node` is copied, not computed.
    char *data;
    const struct shape *destination_shape;
    struct shape sizes;
    int axis; ///< The axis along which rows lie.
    struct reader readers[3];
};

/// Computes the current row of `iterator` into rows[0].
static void compute_row(const struct evaluator *e, const struct fill_task *task,
                        const struct row_iterator *iterator, scalar rows[3][ROW_LENGTH]) {
    if (task->is_copy) {
        read_row(e, &task->readers[0], rows[0], iterator->count);
    } else if (task->node->kind == NODE_ELEMENTWISE) {
        for (int i = 0; i < task->node->operand_count; i++)
            read_row(e, &task->readers[i], rows[i], iterator->count);
        compute_elementwise_row(task->node, rows, iterator->count);
    } else {
        for (int64_t i = 0; i < iterator->count; i++, iterator->index[task->axis]++)
            rows[0][i] = compute_element(e, task->node, task->readers);
        iterator->index[task->axis] -= iterator->count;
    }
}

static int fill_rows(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({ const struct fill_task *task; });
    const struct fill_task *task = call.task;
    struct bindings bindings = *task->evaluator->bindings; // Thread-private index values.
    struct evaluator e = *task->evaluator;
    e.bindings = &bindings;

    int64_t stride =
        shape_get_product(task->destination_shape, task->axis + 1, task->destination_shape->rank);
    scalar rows[3][ROW_LENGTH];
    struct row_iterator iterator = make_row_iterator(&e, 0, task->sizes, task->axis, begin);
    for (int64_t row = begin; row < end; row++, advance_row_iterator(&iterator)) {
        compute_row(&e, task, &iterator, rows);
        int64_t start = 0;
        for (int i = 0; i < task->destination_shape->rank; i++)
            start = start * task->destination_shape->dims[i] + iterator.index[i];
        scalars_store(rows[0], task->node->dtype,
                      task->data + start * dtype_get_size(task->node->dtype), stride,
                      iterator.count);
    }
    return KERNEL_OK;
}

/// Returns whether evaluate_strided has done `task`.
static bool try_strided_fill(const struct fill_task *task) {
    const struct node *node = task->node;
    bool is_copy = task->is_copy || node_is_op(node, ELEMENTWISE_COPY);
    if (!is_copy && !(node->dtype == KILN_F32 && node_is_op(node, ELEMENTWISE_MUL)))
        return false;
    struct strided_operand operands[MAX_STRIDED_OPERANDS];
    int count = is_copy ? 1 : 2;
    for (int i = 0; i < count; i++) {
        operands[i] = (struct strided_operand){task->readers[i].data, task->readers[i].offset};
        if (!operands[i].data)
            return false;
    }
    return evaluate_strided(task->evaluator, operands, count, dtype_get_size(node->dtype),
                            &task->sizes, task->data, task->destination_shape);
}

/// Writes the elements of `node` into a region of `data`, a tensor of shape `destination_shape`. If
/// `is_copy`, `node` is copied, not computed.
static void fill_tensor(const struct evaluator *e, const struct node *node, bool is_copy,
                        char *data, const struct shape *destination_shape) {
    struct fill_task task = {.evaluator = e,
                             .node = node,
                             .is_copy = is_copy,
                             .data = data,
                             .destination_shape = destination_shape,
                             .sizes = shape_evaluate(e->bindings, &node->shape)};
    task.axis = choose_row_axis(&task.sizes);
    for (int i = 0; i < (is_copy ? 1 : node->operand_count); i++)
        task.readers[i] = is_copy ? make_reader(e, node, &(struct shape){0}, task.axis)
                                  : make_operand_reader(e, node, i, task.axis);
    if (try_strided_fill(&task))
        return;

    // Offsets cannot overflow. Nodes that may fail must run on the calling thread.
    bool may_fail = !is_copy && (node->kind == NODE_INDEX || (node->kind == NODE_ELEMENTWISE &&
                                                              node->op == ELEMENTWISE_CHECK_INDEX));
    int64_t argument = (intptr_t)&task, rows = count_rows(&task.sizes, task.axis);
    if (!may_fail)
        evaluator_execute(e, shape_count_elements(&task.sizes), fill_rows, &argument, rows);
    else
        fill_rows(&argument, 0, rows, NULL);
}

void evaluator_copy(const struct evaluator *e, const struct node *node, char *data) {
    struct shape sizes = shape_evaluate(e->bindings, &node->shape);
    const void *source_data = e->values ? e->values[node->id].data : constant_load_data(node);
    if (shape_count_elements(&sizes) == 0)
        return;
    if (source_data && node->kind != NODE_VIEW)
        memcpy(data, source_data, dim_evaluate(e->bindings, node_count_bytes(node)));
    else
        fill_tensor(e, node, true, data, &sizes);
}

/// Returns the value of `node`, as a copy in `arena` unless it is already contiguous.
static const void *get_contiguous_data(const struct evaluator *e, const struct node *node,
                                       struct arena *arena) {
    if (e->values && e->values[node->id].data)
        return e->values[node->id].data;
    char *copy = arena_allocate_data(arena, dim_evaluate(e->bindings, node_count_bytes(node)));
    evaluator_copy(e, node, copy);
    return copy;
}

static void evaluate_call(const struct evaluator *e, const struct node *node, char *data) {
    struct arena *arena = arena_create_child(get_scratch_arena());
    int64_t arguments[MAX_CALL_ARGUMENTS] = {(intptr_t)data}, count = 1;
    for (int i = 0; i < node->operand_count; i++)
        arguments[count++] = (intptr_t)get_contiguous_data(e, node->operands[i], arena);
    struct shape sizes = shape_evaluate(e->bindings, &node->sizes);
    for (int i = 0; i < sizes.rank; i++)
        arguments[count++] = sizes.dims[i];
    struct work_estimate work = node->builtin_kernel->estimate_work(sizes.dims);
    if (!work.scratch_bytes)
        evaluator_execute(e, dim_evaluate(e->bindings, shape_count_elements(&node->shape)),
                          node->builtin_kernel->run, arguments, work.task_count);
    else
        node->builtin_kernel->run(arguments, 0, work.task_count,
                                  arena_allocate_data(arena, work.scratch_bytes));
    arena_clear(arena);
}

static void evaluate_concat(const struct evaluator *e, const struct node *node, char *data,
                            const struct shape *sizes) {
    int axis = node->axis;
    int64_t stride_bytes =
        shape_get_product(sizes, axis + 1, sizes->rank) * dtype_get_size(node->dtype);
    for (int i = 0; i < node->operand_count; i++) {
        fill_tensor(e, node->operands[i], true, data, sizes);
        data += stride_bytes * dim_evaluate(e->bindings, node->operands[i]->shape.dims[axis]);
    }
}

void evaluator_compute(const struct evaluator *e, const struct node *node, char *data) {
    struct shape sizes = shape_evaluate(e->bindings, &node->shape);
    if (shape_count_elements(&sizes) == 0)
        return;
    switch (node->kind) {
    case NODE_CALL: evaluate_call(e, node, data); break;
    case NODE_CONCAT: evaluate_concat(e, node, data, &sizes); break;
    default: fill_tensor(e, node, node->kind == NODE_VIEW, data, &sizes);
    }
}
