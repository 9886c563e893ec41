// The trailing axes are flattened into columns, and the others into rows. An offset is then a row's
// plus a column's, both from tables, and small tiles keep a transposed read in cache.
#include "hlir/evaluate_strided.h"

#include "base/error.h"
#include "base/integer.h"

#include <string.h>

enum { MIN_ELEMENTS = 1 << 12, MAX_TABLE_LENGTH = 1 << 20, MIN_COLUMNS = 32 };
enum { TILE_ROWS = 16, TILE_COLUMNS = 8 };

struct offset_tables {
    const char *data;                 ///< The element at index 0.
    const int64_t *by_axis[MAX_RANK]; ///< Relative to `data`, as are the columns' offsets.
    const int64_t *by_column;
    bool is_contiguous; ///< Whether column i has offset i.
    bool is_broadcast;  ///< Whether every column has offset 0.
};

struct strided_task {
    struct offset_tables operands[MAX_STRIDED_OPERANDS];
    int operand_count, element_size;
    struct shape sizes;
    int first_column_axis;
    int64_t row_count, column_count;
    char *destination;
    int64_t destination_strides[MAX_RANK];
};

/// The first element of a row in each tensor.
struct row {
    char *destination;
    const char *operands[MAX_STRIDED_OPERANDS];
};

// ---- Tiles

static struct row locate_row(const struct strided_task *task, int64_t row_index) {
    struct row row = {task->destination, {task->operands[0].data, task->operands[1].data}};
    for (int axis = task->first_column_axis - 1; row_index > 0; axis--) {
        int64_t index = row_index % task->sizes.dims[axis];
        row_index /= task->sizes.dims[axis];
        row.destination += index * task->destination_strides[axis] * task->element_size;
        for (int i = 0; i < task->operand_count; i++)
            row.operands[i] += task->operands[i].by_axis[axis][index] * task->element_size;
    }
    return row;
}

static inline void copy_columns(const int64_t *offsets, const struct row *rows, int64_t row_count,
                                int64_t first, int64_t count, int size) {
    for (int64_t r = 0; r < row_count; r++) {
        struct row row = rows[r];
        for (int64_t i = first; i < first + count; i++)
            memcpy(row.destination + i * size, row.operands[0] + offsets[i] * size, size);
    }
}

/// `size` is the element size, as a constant that the C compiler specialises for.
static inline void copy_tile(const struct strided_task *task, const struct row *rows,
                             int64_t row_count, int size) {
    const int64_t *offsets = task->operands[0].by_column;
    int64_t first = 0;
    for (; first + TILE_COLUMNS <= task->column_count; first += TILE_COLUMNS)
        copy_columns(offsets, rows, row_count, first, TILE_COLUMNS, size);
    copy_columns(offsets, rows, row_count, first, task->column_count - first, size);
}

static void copy_rows(const struct strided_task *task, const struct row *rows, int64_t row_count) {
    if (task->operands[0].is_contiguous) {
        for (int64_t i = 0; i < row_count; i++)
            memcpy(rows[i].destination, rows[i].operands[0],
                   task->column_count * task->element_size);
        return;
    }
    switch (task->element_size) {
    case 1: copy_tile(task, rows, row_count, 1); break;
    case 2: copy_tile(task, rows, row_count, 2); break;
    case 4: copy_tile(task, rows, row_count, 4); break;
    default: copy_tile(task, rows, row_count, 8);
    }
}

static void multiply_row(const struct strided_task *task, const struct row *row) {
    float *destination = (float *)row->destination;
    const float *a = (const float *)row->operands[0], *b = (const float *)row->operands[1];
    const int64_t *a_offsets = task->operands[0].by_column,
                  *b_offsets = task->operands[1].by_column;
    if (task->operands[0].is_contiguous && task->operands[1].is_broadcast) {
        float scale = *b; // The common case, in a form that the C compiler vectorises.
        for (int64_t i = 0; i < task->column_count; i++)
            destination[i] = a[i] * scale;
        return;
    }
    for (int64_t i = 0; i < task->column_count; i++)
        destination[i] = a[a_offsets[i]] * b[b_offsets[i]];
}

static int fill_tiles(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({ const struct strided_task *task; });
    for (int64_t tile = begin; tile < end; tile++) {
        struct row rows[TILE_ROWS];
        int64_t row_count = min_i64(call.task->row_count - tile * TILE_ROWS, TILE_ROWS);
        for (int64_t i = 0; i < row_count; i++)
            rows[i] = locate_row(call.task, tile * TILE_ROWS + i);
        if (call.task->operand_count == 1)
            copy_rows(call.task, rows, row_count);
        else
            for (int64_t i = 0; i < row_count; i++)
                multiply_row(call.task, &rows[i]);
    }
    return KERNEL_OK;
}

// ---- Tables

static bool is_separable(dim offset) {
    struct dim_sum sum = dim_as_sum(offset);
    for (int i = 0; i < sum.term_count; i++)
        if (__builtin_popcount(dim_get_index_vars(dim_sum_get_term(&sum, i).monomial)) > 1)
            return false;
    return true;
}

/// Returns `offset` at each index along `axis`, less its value at index 0. Every index variable of
/// `bindings` is 0 before and after.
static const int64_t *tabulate_axis(struct bindings *bindings, dim offset, int axis, int64_t size,
                                    struct arena *arena) {
    int64_t *table = NEW_ARRAY(arena, int64_t, size);
    for (int64_t first = 0; first < size; first += DIM_MAX_ROW_LENGTH) {
        bindings->index_values[axis] = first;
        dim_evaluate_row(bindings, offset, axis, table + first,
                         min_i64(size - first, DIM_MAX_ROW_LENGTH));
    }
    bindings->index_values[axis] = 0;
    for (int64_t i = size - 1; i >= 0; i--)
        table[i] -= table[0];
    return table;
}

static struct offset_tables tabulate_operand(struct bindings bindings,
                                             const struct strided_task *task,
                                             struct strided_operand operand, struct arena *arena) {
    memset(bindings.index_values, 0, sizeof bindings.index_values);
    struct offset_tables tables = {operand.data +
                                       dim_evaluate(&bindings, operand.offset) * task->element_size,
                                   .is_contiguous = true, .is_broadcast = true};
    for (int axis = 0; axis < task->sizes.rank; axis++)
        tables.by_axis[axis] =
            tabulate_axis(&bindings, operand.offset, axis, task->sizes.dims[axis], arena);
    int64_t *by_column = NEW_ARRAY(arena, int64_t, task->column_count), count = 1;
    for (int axis = task->sizes.rank - 1; axis >= task->first_column_axis; axis--) {
        for (int64_t index = 1; index < task->sizes.dims[axis]; index++)
            for (int64_t i = 0; i < count; i++)
                by_column[index * count + i] = by_column[i] + tables.by_axis[axis][index];
        count *= task->sizes.dims[axis];
    }
    for (int64_t i = 0; i < count; i++) {
        tables.is_contiguous &= by_column[i] == i;
        tables.is_broadcast &= by_column[i] == 0;
    }
    tables.by_column = by_column;
    return tables;
}

/// The columns must be contiguous in the destination.
static void choose_columns(struct strided_task *task, const struct shape *destination_shape) {
    int rank = task->sizes.rank;
    task->column_count = 1;
    for (int axis = 0; axis < rank; axis++)
        task->destination_strides[axis] = shape_get_product(destination_shape, axis + 1, rank);
    int axis = rank;
    while (axis > 0 && task->column_count < MIN_COLUMNS &&
           task->destination_strides[axis - 1] == task->column_count)
        task->column_count *= task->sizes.dims[--axis];
    task->first_column_axis = axis;
    task->row_count = shape_get_product(&task->sizes, 0, axis);
}

bool evaluate_strided(const struct evaluator *e, const struct strided_operand *operands,
                      int operand_count, int element_size, const struct shape *sizes,
                      char *destination, const struct shape *destination_shape) {
    if (shape_count_elements(sizes) < MIN_ELEMENTS)
        return false;
    struct strided_task task = {.operand_count = operand_count,
                                .element_size = element_size,
                                .sizes = *sizes,
                                .destination = destination};
    choose_columns(&task, destination_shape);
    bool is_supported = task.column_count <= MAX_TABLE_LENGTH;
    for (int axis = 0; axis < sizes->rank; axis++)
        is_supported &= sizes->dims[axis] <= MAX_TABLE_LENGTH;
    for (int i = 0; i < operand_count; i++)
        is_supported &= is_separable(operands[i].offset);
    if (!is_supported)
        return false;
    struct arena *arena = arena_create_child(get_scratch_arena());
    for (int i = 0; i < operand_count; i++)
        task.operands[i] = tabulate_operand(*e->bindings, &task, operands[i], arena);
    evaluator_execute(e, shape_count_elements(sizes), fill_tiles, &(int64_t){(intptr_t)&task},
                      ceil_divide(task.row_count, TILE_ROWS));
    arena_clear(arena);
    return true;
}
