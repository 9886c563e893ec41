// Converting a graph op by op, continuing past the ops that fail.
#include "base/cancellation.h"
#include "frontend/importers/common/arrays.h"
#include "frontend/importers/common/blocks.h"
#include "frontend/importers/common/direct_converters.h"
#include "frontend/importers/common/input_axes.h"
#include "frontend/importers/common/load_options.h"
#include "frontend/importers/common/operands.h"
#include "frontend/importers/common/rank_variants.h"
#include "frontend/importers/common/results.h"
#include "frontend/importers/common/uses.h"
#include "frontend/importers/common/variant_regions.h"

#include <string.h>

static const struct converter *find_in_family(const struct converter *converters,
                                              const char *type) {
    for (const struct converter *converter = converters; converter->type; converter++)
        if (converter->type[0] == type[0] && strcmp(converter->type, type) == 0)
            return converter;
    return NULL;
}

bool has_converter(const struct converter_family *families, const char *type) {
    for (const struct converter_family *family = families; family->name; family++)
        if (find_in_family(family->converters, type))
            return true;
    return false;
}

/// Sets `converter`, or NULL if there is none, and `widens_halves`.
static void look_up_converter(struct conversion *c) {
    static const struct converter control_flow_converters[] = {
        [OP_BRANCH] = {"", convert_branch},
        [OP_LOOP] = {"", convert_loop},
        [OP_BRANCH_VARIANTS] = {"", convert_rank_variants},
        [OP_SQUEEZE_VARIANTS] = {"", convert_rank_variants},
    };
    c->converter = c->op->kind == OP_REGULAR ? NULL : &control_flow_converters[c->op->kind];
    for (const struct converter_family *family = c->families; family->name && !c->converter;
         family++) {
        c->converter = find_in_family(family->converters, c->op->type);
        c->widens_halves = c->converter && family->widens_halves;
    }
    // The variants of a branch end with this op, which a format need not have.
    static const struct converter identity = {"Identity", convert_identity};
    if (!c->converter && strcmp(c->op->type, identity.type) == 0)
        c->converter = &identity;
}

static void find_converter(struct conversion *c) {
    look_up_converter(c);
    if (!c->converter)
        UNSUPPORTED("Kiln has no converter for this op");
}

kiln_var convert_substitute_op(const struct conversion *c, const struct model_op *op) {
    struct conversion substitute = *c;
    substitute.op = op;
    find_converter(&substitute);
    return substitute.converter->convert(&substitute);
}

// ---- Error recovery

/// Whether the builder has an error. Unlike kiln_program_status, preserves the thread's last error.
static bool has_builder_error(const kiln_program *p) {
    kiln_status last_status = kiln_last_status();
    const char *cause = scratch_format("%s", kiln_last_error());
    bool has_error = kiln_program_status(p) != KILN_OK;
    set_last_error(last_status, "%s", cause);
    return has_error;
}

/// Sets the results of a failed op to poison values, so that its consumers can still be checked. If
/// no type is declared, the first operand's is the most likely.
static void poison_results(const struct conversion *c) {
    FOR_EACH (output, c->op->outputs) {
        (*output)->unrounded = KILN_NO_VAR;
        (*output)->is_poisoned = !(*output)->is_tensor;
        if ((*output)->is_tensor)
            (*output)->var = build_poison_value(c->p, *output);
        else
            (*output)->var = has_operand(c, 0) && !c->op->is_skipped && !c->op->blocks.count
                                 ? c->op->inputs.items[0]->var
                                 : KILN_NO_VAR;
    }
}

/// Whether an earlier failure has left an operand without even a poison value.
static bool lacks_operands(const struct conversion *c) {
    FOR_EACH (input, c->op->inputs)
        if (c->import->diagnostics.count && *input && (*input)->is_live && !(*input)->var.id &&
            !(*input)->members && !(*input)->parameter_name)
            return true;
    return false;
}

/// A type or shape error in an op with a poisoned operand may be spurious, and is not reported. The
/// builder ignores all calls after its own error, so the import restarts without the op that caused
/// it.
static void record_op_failure(const struct conversion *c) {
    enum { MAX_SKIPPED_OPS = 16 };
    struct import *import = c->import;
    struct model_op *op = (struct model_op *)c->op;
    bool was_attempted = c->converter && !op->is_skipped;
    bool may_retry = was_attempted && !import->diagnostics.count && !import->needs_restart;
    bool is_invalid = kiln_last_status() == KILN_INVALID;
    if (may_retry && (is_invalid || kiln_last_status() == KILN_UNSUPPORTED) &&
        drop_failed_variant(c))
        return;
    if (may_retry && is_invalid && loop_start_probe(c))
        return;
    bool builder_failed = was_attempted && has_builder_error(c->p);
    bool may_be_spurious = was_attempted &&
                           (builder_failed || kiln_last_status() == KILN_INVALID) &&
                           has_poisoned_operand(op);
    if (!may_be_spurious)
        import_record_failure(import, op->original_type ? op->original_type : op->type, op->name);
    if (builder_failed && !import->needs_restart && import->mode == IMPORT_PROGRAM &&
        import->skipped_op_count < MAX_SKIPPED_OPS) {
        op->unsupported_reason =
            may_be_spurious ? NULL : arena_copy_string(import->arena, kiln_last_error());
        op->is_skipped = import->needs_restart = true;
        import->skipped_op_count++;
    }
}

// ---- Ops

/// Skips the op, but still converts its blocks and lets its consumers be checked.
static void skip_op(const struct conversion *c) {
    for (int block_index = 0; block_index < c->op->blocks.count; block_index++)
        convert_nested_block(c, block_index);
    poison_results(c);
}

static void convert_op(struct conversion *c) {
    if (c->op->unsupported_reason)
        UNSUPPORTED("%s", c->op->unsupported_reason);
    find_converter(c);
    // After its own error the builder ignores all calls, so only op types can be checked.
    if (kiln_program_status(c->p) != KILN_OK || c->op->is_skipped || lacks_operands(c)) {
        skip_op(c);
        return;
    }
    kiln_set_name(c->p, c->op->name);
    kiln_var result = c->converter->convert(c);
    if (!c->import->needs_restart && (!c->op->blocks.count || !c->import->diagnostics.count))
        import_check_builder(c->import);
    if (result.id)
        set_result(c, 0, result);
    FOR_EACH (output, c->op->outputs)
        (*output)->is_poisoned = has_poisoned_operand(c->op);
    if (c->op->blocks.count && c->import->diagnostics.count)
        poison_results(c);
}

static void try_convert_op(struct conversion *c) {
    fail_if_interrupted();
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        record_op_failure(c);
        skip_op(c);
        return;
    }
    convert_op(c);
    error_scope_leave(&scope);
}

static void convert_if_live(const struct conversion *outer, const struct model_op *op) {
    if (!op->is_live || outer->import->needs_restart)
        return;
    try_convert_op(
        &(struct conversion){outer->import, outer->p, op, outer->families, .outer = outer});
    ((struct model_op *)op)->variants.is_interrupted = outer->import->needs_restart;
}

bool convert_nested_block(const struct conversion *c, int block_index) {
    FOR_EACH (op, c->op->blocks.items[block_index].ops)
        convert_if_live(c, op);
    kiln_set_name(c->p, c->op->name);
    return !c->import->needs_restart && kiln_program_status(c->p) == KILN_OK;
}

// ---- Inputs and outputs

static kiln_check_port describe_port(const struct input_axes *axes, const struct model_port *port) {
    const struct import *import = axes->import;
    const struct model_value *value = port->value;
    const char *type = format_declared_type(value);
    if (value->var.id && !value->is_poisoned && (!value->is_tensor || value->symbol_names))
        type =
            format_port_type(kiln_var_dtype(import->program, value->var),
                             use_declared_names(axes, kiln_var_shape(import->program, value->var)));
    return (kiln_check_port){arena_copy_string(import->arena, port->name),
                             arena_copy_string(import->arena, type)};
}

static void add_input(const struct conversion *c, const struct model_port *port) {
    if (!port->value->is_tensor)
        UNSUPPORTED("the input %s is %s, but must be a tensor of one of Kiln's types",
                    quote_name(port->name), quote_name(port->value->type_name));
    port->value->var = declare_input(c->p, port->name, port->value);
    import_check_builder(c->import);
}

static void add_output(const struct conversion *c, const struct model_port *port) {
    if (c->import->diagnostics.count)
        return;
    if (port->value->members || port->value->ragged.axes || port->value->unsupported_reason ||
        is_unshaped_array(c->p, port->value->var))
        UNSUPPORTED("the output %s is not a tensor of one of Kiln's types", quote_name(port->name));
    if (port->value->is_int4)
        UNSUPPORTED("the output %s is int4 or uint4, which Kiln supports only inside a model: cast "
                    "it to 8 bits",
                    quote_name(port->name));
    if (!port->value->var.id && !port->value->parameter_name)
        UNSUPPORTED("the output %s is a result that only training uses", quote_name(port->name));
    kiln_var x = get_value_var(c, port->value), rank = port->value->run_time_rank;
    kiln_output(c->p, port->name, rank.id ? kiln_set_output_rank(c->p, x, rank) : x);
    import_check_builder(c->import);
}

static void add_port(const struct conversion *c, const struct model_port *port,
                     void (*add)(const struct conversion *, const struct model_port *)) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        import_record_failure(c->import, "", "");
        return;
    }
    add(c, port);
    error_scope_leave(&scope);
}

// ---- The whole graph

static void count_arithmetic_uses(const struct converter_family *families,
                                  const struct model_block *block) {
    FOR_EACH (op, block->ops) {
        struct conversion c = {.op = op, .families = families};
        look_up_converter(&c);
        FOR_EACH (input, op->inputs)
            if (*input && op->is_live && c.widens_halves && !c.converter->is_discontinuous)
                (*input)->arithmetic_use_count++;
        FOR_EACH (inner, op->blocks)
            count_arithmetic_uses(families, inner);
    }
}

static int count_ops(const struct model_block *block) {
    int count = block->ops.count;
    FOR_EACH (op, block->ops)
        FOR_EACH (inner, op->blocks)
            count += count_ops(inner);
    return count;
}

static void clear_vars(const struct model_block *block) {
    FOR_EACH (op, block->ops) {
        FOR_EACH (input, op->inputs)
            if (*input)
                (*input)->var = KILN_NO_VAR;
        FOR_EACH (output, op->outputs) {
            (*output)->run_time_rank = KILN_NO_VAR;
            (*output)->ragged = (struct ragged_sizes){0};
        }
        FOR_EACH (attribute, op->attributes)
            if (attribute->tensor)
                attribute->tensor->var = KILN_NO_VAR;
        FOR_EACH (inner, op->blocks)
            clear_vars(inner);
    }
    FOR_EACH (value, block->yields)
        if (*value)
            (*value)->var = KILN_NO_VAR;
}

static void retry_skipped_ops(const struct model_block *block) {
    FOR_EACH (op, block->ops) {
        op->unsupported_reason = op->is_skipped ? NULL : op->unsupported_reason;
        op->is_skipped = false;
        FOR_EACH (output, op->outputs)
            (*output)->is_poisoned = false;
        FOR_EACH (inner, op->blocks)
            retry_skipped_ops(inner);
    }
}

/// Converts the inputs and the ops, unless the import must restart.
static void convert_root_block(struct conversion *c, struct input_axes *axes) {
    struct import *import = c->import;
    clear_vars(&c->graph->root_block);
    c->p = import->program;
    axes->check_count = import->converted_op_count = 0;
    FOR_EACH (port, c->graph->inputs)
        add_port(c, port, add_input);
    FOR_EACH (op, c->graph->root_block.ops) {
        convert_if_live(c, op);
        if (import->mode == IMPORT_TRIAL && import->diagnostics.count)
            return;
        import->converted_op_count++;
        refine_input_axes(axes);
    }
}

void convert_graph(struct import *import, struct model_graph *graph,
                   const struct converter_family *families) {
    import->op_count = count_ops(&graph->root_block);
    if (import->mode == IMPORT_INFO) {
        describe_graph(import, graph);
        return;
    }
    apply_load_options(import, graph);
    if (import->unranked_inputs.count && !import->inferred_ranks)
        return;
    graph_analyze_uses(graph);
    count_arithmetic_uses(families, &graph->root_block);
    struct conversion c = {import, .op = &(struct model_op){""}, .families = families,
                           .graph = graph};
    struct input_axes axes = separate_input_axes(import, graph);
    do {
        if (import->needs_restart) {
            import_restart(import);
            update_variant_regions(graph);
        }
        convert_root_block(&c, &axes);
        // An op may convert only where the sizes that share a name are known to be equal.
        if (import->diagnostics.count && import->mode == IMPORT_PROGRAM &&
            merge_all_input_axes(&axes)) {
            import_clear_diagnostics(import);
            retry_skipped_ops(&graph->root_block);
            import->needs_restart = true;
        }
    } while (import->needs_restart);
    FOR_EACH (entry, graph->metadata)
        kiln_set_metadata(c.p, entry->key, entry->value);
    FOR_EACH (port, graph->inputs)
        PUSH(import->arena, import->inputs, describe_port(&axes, port));
    FOR_EACH (port, graph->outputs) {
        add_port(&c, port, add_output);
        PUSH(import->arena, import->outputs, describe_port(&axes, port));
    }
    kiln_set_name(c.p, NULL);
}
