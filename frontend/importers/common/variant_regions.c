#include "frontend/importers/common/variant_regions.h"

#include "base/integer.h"

#include <string.h>

// ---- Copying

static struct model_block copy_block(const struct model_block *block);

/// The copy shares the values of `op`, but not what conversion infers about it.
static struct model_op copy_op(const struct model_op *op) {
    struct arena *arena = get_scratch_arena();
    struct model_op copy = *op;
    copy.variants.padded_outputs = (model_values){0};
    memset(&copy.blocks, 0, sizeof copy.blocks);
    FOR_EACH (block, op->blocks)
        PUSH(arena, copy.blocks, copy_block(block));
    if (op->phi_types)
        copy.phi_types =
            arena_copy(arena, op->phi_types,
                       max_i64(op->phi_count, op->kind == OP_REGULAR ? 0 : op->outputs.count) *
                           sizeof *op->phi_types);
    return copy;
}

static struct model_block copy_block(const struct model_block *block) {
    struct model_block copy = *block;
    copy.ops = (model_ops){0};
    FOR_EACH (op, block->ops)
        PUSH(get_scratch_arena(), copy.ops, copy_op(op));
    return copy;
}

// ---- Uses

static void set_marks(model_values values, bool is_marked) {
    FOR_EACH (value, values)
        (*value)->merge.is_marked = is_marked;
}

static bool has_marked_value(model_values values) {
    FOR_EACH (value, values)
        if (*value && (*value)->merge.is_marked)
            return true;
    return false;
}

static bool reads_marked_value(const struct model_op *op) {
    bool reads = has_marked_value(op->inputs);
    FOR_EACH (block, op->blocks) {
        reads = reads || (!has_rank_variants(op) && has_marked_value(block->yields));
        FOR_EACH (inner, block->ops)
            reads = reads || reads_marked_value(inner);
    }
    return reads && op->is_live;
}

/// The index of the last op of `block` after `index` that reads one of `values`, or else `index`.
static int find_last_consumer(const struct model_block *block, int index, model_values values) {
    int last = block->ops.count - 1;
    set_marks(values, true);
    while (last > index && !reads_marked_value(&block->ops.items[last]))
        last--;
    set_marks(values, false);
    return last;
}

static void unmark_values(model_values values) {
    FOR_EACH (value, values)
        if (*value)
            (*value)->merge.is_marked = false;
}

/// Unmarks each value that `block` yields, or that its ops from index `first` on read.
static void unmark_used_values(const struct model_block *block, int first) {
    unmark_values(block->yields);
    for (const struct model_op *op = block->ops.items + first;
         first < block->ops.count && op < block->ops.items + block->ops.count; op++) {
        if (!op->is_live)
            continue;
        unmark_values(op->inputs);
        FOR_EACH (inner, op->blocks)
            unmark_used_values(inner, 0);
    }
}

/// Sets the results of the variants op at `index` to the `candidates` that are used after it.
static void set_region_results(struct model_block *block, int index, model_values candidates) {
    struct model_op *op = &block->ops.items[index];
    set_marks(candidates, true);
    unmark_used_values(block, index + 1);
    op->outputs = (model_values){0};
    FOR_EACH (value, candidates)
        if (!(*value)->merge.is_marked)
            PUSH(get_scratch_arena(), op->outputs, *value);
    set_marks(candidates, false);
    FOR_EACH (variant, op->blocks)
        variant->yields = op->outputs;
}

// ---- Creating and removing variants

/// Returns the ops of one side of `branch`, followed by copies of its yields to the results.
static struct model_block make_branch_variant(const struct model_op *branch, int side) {
    struct model_block variant = {.ops = branch->blocks.items[side].ops};
    for (int i = 0; i < branch->outputs.count; i++) {
        struct model_op identity = {"Identity", branch->name,
                                    .is_live = branch->outputs.items[i]->is_live};
        PUSH(get_scratch_arena(), identity.inputs, branch->blocks.items[side].yields.items[i]);
        PUSH(get_scratch_arena(), identity.outputs, branch->outputs.items[i]);
        PUSH(get_scratch_arena(), variant.ops, identity);
    }
    return variant;
}

static struct model_block make_squeeze_variant(struct model_op squeeze, int rank) {
    struct model_block variant = {0};
    squeeze.variants = (struct variant_state){.has_result_rank = true, .result_rank = rank};
    PUSH(get_scratch_arena(), variant.ops, squeeze);
    return variant;
}

static void create_variants(struct model_block *block, int index) {
    struct model_op original = block->ops.items[index], *op = &block->ops.items[index];
    bool is_branch = original.kind == OP_BRANCH;
    *op = (struct model_op){original.type, original.name, original.inputs,
                            .kind = is_branch ? OP_BRANCH_VARIANTS : OP_SQUEEZE_VARIANTS,
                            .is_live = true};
    for (int i = 0; i < original.variants.requested_count; i++) {
        int number = original.variants.first - i;
        struct model_block variant =
            is_branch ? make_branch_variant(&original, i) : make_squeeze_variant(original, number);
        variant.variant = number;
        PUSH(get_scratch_arena(), op->blocks, variant);
    }
    set_region_results(block, index, original.outputs);
}

/// Moves the ops of the only variant into `block`. The op at `index` remains as a run-time check.
static void inline_only_variant(struct model_block *block, int index) {
    struct model_op *op = &block->ops.items[index];
    model_ops inlined = op->blocks.items->ops, ops = {0};
    FOR_EACH (output, op->outputs)
        (*output)->merge.has_failed = false;
    op->blocks.items->ops = (model_ops){0};
    op->outputs = op->blocks.items->yields = (model_values){0};
    for (int i = 0; i < block->ops.count; i++) {
        PUSH(get_scratch_arena(), ops, block->ops.items[i]);
        for (int j = 0; i == index && j < inlined.count; j++)
            PUSH(get_scratch_arena(), ops, inlined.items[j]);
    }
    block->ops = ops;
}

static void remove_dropped_variants(struct model_block *block, int index) {
    struct model_op *op = &block->ops.items[index];
    int old_count = op->blocks.count;
    op->blocks.count = 0;
    for (int i = 0; i < old_count; i++)
        if (!op->blocks.items[i].is_dropped)
            op->blocks.items[op->blocks.count++] = op->blocks.items[i];
    if (op->blocks.count == 1 && old_count > 1)
        inline_only_variant(block, index);
}

/// Prefers to keep the ranks that the model declares, and then the earlier variants.
static void drop_one_variant(const struct model_op *op) {
    struct model_block *dropped = &op->blocks.items[op->blocks.count - 1];
    FOR_EACH (variant, op->blocks)
        dropped = variant->contradicts_declaration ? variant : dropped;
    dropped->is_dropped = true;
}

// ---- Growing

/// Moves each op in (`index`, `last`] that depends on the variants op at `index` into all of its
/// variants, and the other ops of that range ahead of it.
static void absorb_consumers(struct model_block *block, int index, int last) {
    struct arena *arena = get_scratch_arena();
    struct model_op region = block->ops.items[index], *ops = block->ops.items;
    model_values results = {0};
    FOR_EACH (output, region.outputs) {
        (*output)->merge.has_failed = false;
        PUSH(arena, results, *output);
    }
    set_marks(results, true);
    int kept_count = index;
    for (int i = index + 1; i <= last; i++) {
        if (!reads_marked_value(&ops[i])) {
            ops[kept_count++] = ops[i];
            continue;
        }
        FOR_EACH (variant, region.blocks)
            PUSH(arena, variant->ops, copy_op(&ops[i]));
        FOR_EACH (output, ops[i].outputs)
            PUSH(arena, results, *output);
        set_marks(ops[i].outputs, true);
    }
    int region_index = kept_count++;
    ops[region_index] = region;
    for (int i = last + 1; i < block->ops.count; i++)
        ops[kept_count++] = ops[i];
    block->ops.count = kept_count;
    set_region_results(block, region_index, results);
}

bool is_padded_output(const struct model_op *op, const struct model_value *value) {
    FOR_EACH (output, op->variants.padded_outputs)
        if (*output == value)
            return true;
    return false;
}

/// Handles a result of `op` that could not be merged, and that only its block yields. `parent` has
/// that block, or is NULL for the root block. Returns whether `op` must drop a variant.
static bool resolve_yielded_value(struct model_op *op, struct model_value *value,
                                  struct model_op *parent) {
    bool is_output = !parent || is_padded_output(parent, value);
    if (!is_output && has_rank_variants(parent))
        return false; // It is also a result of `parent`, which is updated next.
    value->merge.has_failed = false;
    if (!value->merge.has_no_consumer) {
        value->merge.has_no_consumer = true; // Its ranks may agree.
    } else if (is_output) {
        PUSH(get_scratch_arena(), op->variants.padded_outputs, value);
    } else if (parent->kind == OP_BRANCH && parent->opset_version) {
        value->merge.has_no_consumer = false;
        parent->variants = (struct variant_state){.first = 1, .requested_count = 2};
    } else {
        return true;
    }
    return false;
}

/// Each step costs a restart, so a long region at least doubles.
static void grow_region(struct model_block *block, int index, struct model_op *parent) {
    enum { LONG_REGION_OPS = 16 };
    struct model_op *op = &block->ops.items[index];
    model_values failed = {0};
    FOR_EACH (output, op->outputs)
        if ((*output)->merge.has_failed)
            PUSH(get_scratch_arena(), failed, *output);
    if (!failed.count)
        return;
    int last = find_last_consumer(block, index, failed), length = op->blocks.items->ops.count;
    if (last > index) {
        int min_last = length < LONG_REGION_OPS ? last : index + length;
        absorb_consumers(block, index, (int)clamp_i64(min_last, last, block->ops.count - 1));
        return;
    }
    bool drops_variant = false;
    FOR_EACH (value, failed)
        drops_variant |= resolve_yielded_value(op, *value, parent);
    if (drops_variant) {
        drop_one_variant(op);
        remove_dropped_variants(block, index);
    }
}

/// Follows the ops that were being converted when the restart was requested, innermost first.
static void update_block(struct model_block *block, struct model_op *parent) {
    for (int i = 0; i < block->ops.count; i++) {
        struct model_op *op = &block->ops.items[i];
        if (!op->variants.is_interrupted)
            continue;
        op->variants.is_interrupted = false;
        FOR_EACH (inner, op->blocks)
            update_block(inner, op);
        if (op->variants.requested_count) {
            create_variants(block, i);
        } else if (has_rank_variants(op)) {
            remove_dropped_variants(block, i);
            grow_region(block, i, parent);
        }
        return;
    }
}

void update_variant_regions(struct model_graph *graph) {
    graph->root_block.yields = (model_values){0};
    FOR_EACH (port, graph->outputs)
        PUSH(get_scratch_arena(), graph->root_block.yields, port->value);
    update_block(&graph->root_block, NULL);
}
