// A program's symbols, and arithmetic on its sizes.
#include "frontend/program/program.h"

#include <inttypes.h>
#include <string.h>

void program_require_dim(const kiln_program *program, dim value, const char *name) {
    struct dim_pool *pool = program->graph->dim_pool;
    if (program->is_importing && dim_is_constant(value))
        dim_pool_register(pool, value);
    REQUIRE(dim_pool_accepts(pool, value),
            "%s holds %" PRId64 ", which is neither a plausible integer nor a dynamic size of this "
            "program: use kiln_dim_* for arithmetic on dynamic sizes, not C's operators",
            name, value);
}

kiln_dim kiln_dim_from_integer(kiln_program *program, int64_t value) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return 0);
    REQUIRE(dim_is_constant(value),
            "value is %" PRId64 ", which cannot be a size or bound: %" PRId64 " to %" PRId64
            " are reserved",
            value, DIM_HANDLE_BASE + DIM_HANDLE_BASE / 2, DIM_HANDLE_BASE);
    dim_pool_register(program->graph->dim_pool, value);
    error_scope_leave(&scope);
    return value;
}

kiln_dim kiln_symbol(kiln_program *program, const char *name) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return 0);
    REQUIRE(name && name[strspn(name, "+-0123456789")],
            "kiln_symbol: name is %s, but must be non-empty and not a number",
            name ? quote_name(name) : "NULL");
    dim symbol = dim_make_symbol(program->graph->dim_pool, name);
    error_scope_leave(&scope);
    return symbol;
}

static dim apply_operation(kiln_program *program, dim (*operation)(dim, dim), dim a, dim b) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return 0);
    program_require_dim(program, a, "the left operand of a size expression");
    program_require_dim(program, b, "the right operand of a size expression");
    REQUIRE(operation != dim_div || b != 0,
            "kiln_dim_floor_divide: cannot divide %s by b, which is 0", dim_format(a));
    dim result = operation(a, b);
    dim_pool_register(program->graph->dim_pool, result);
    error_scope_leave(&scope);
    return result;
}

kiln_dim kiln_dim_add(kiln_program *program, kiln_dim a, kiln_dim b) {
    return apply_operation(program, dim_add, a, b);
}

kiln_dim kiln_dim_subtract(kiln_program *program, kiln_dim a, kiln_dim b) {
    return apply_operation(program, dim_sub, a, b);
}

kiln_dim kiln_dim_multiply(kiln_program *program, kiln_dim a, kiln_dim b) {
    return apply_operation(program, dim_mul, a, b);
}

kiln_dim kiln_dim_floor_divide(kiln_program *program, kiln_dim a, kiln_dim b) {
    return apply_operation(program, dim_div, a, b);
}

kiln_dim kiln_dim_min(kiln_program *program, kiln_dim a, kiln_dim b) {
    return apply_operation(program, dim_min, a, b);
}

kiln_dim kiln_dim_max(kiln_program *program, kiln_dim a, kiln_dim b) {
    return apply_operation(program, dim_max, a, b);
}
