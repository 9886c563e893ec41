#include "hlir/attention.h"

struct shape attention_get_operand_index(struct dim_pool *pool, const struct node *attention,
                                         int operand) {
    const struct shape *shape = &attention->operands[operand]->shape;
    struct shape index = shape_make_identity_index(pool, shape);
    for (int axis = attention->shape.rank - 2; axis < shape->rank; axis++)
        index.dims[axis] = dim_make_index_var(pool, FIRST_REDUCTION_VAR + axis, shape->dims[axis]);
    return index;
}
