#include "hlir/pipeline.h"

#include "hlir/append.h"
#include "hlir/passes/passes.h"
#include "hlir/print.h"
#include "hlir/verify.h"

#include <string.h>

static void copy_graph(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, NULL, NULL);
}

static const struct pass {
    const char *name;
    /// NULL if the name only selects an option of algorithm selection or fusion.
    void (*run)(const struct graph *graph, struct graph *result);
} passes[] = {
    {"primitives", copy_graph},
    {"fold", fold_constants},
    {"layout", sink_transposes},
    {"affine", fold_scale_bias},
    {"squeeze", hoist_reductions},
    {"quantize", lower_quantized_ops},
    {"narrow", narrow_to_demand},
    {"heads", group_heads},
    {"attention", fuse_attention},
    {"spread", split_reductions},
    {"pieces", NULL},
    {"winograd", NULL},
    {"paired", NULL},
    {"sparse", NULL},
    {"fusion", NULL},
    {"placement", NULL},
    {"chain", NULL},
};

const char *pipeline_get_pass_name(int index) {
    return index >= 0 && index < COUNT_OF(passes) ? passes[index].name : NULL;
}

static int find_pass(const char *name, size_t length, int first) {
    struct text valid_names = text_create(get_scratch_arena());
    for (int i = first; i < COUNT_OF(passes); i++) {
        if (strlen(passes[i].name) == length && memcmp(passes[i].name, name, length) == 0)
            return i;
        text_append(&valid_names, "%s%s", i > first ? ", " : "", passes[i].name);
    }
    fail(KILN_INVALID, "there is no pass %s; the passes are %s",
         quote_name(scratch_format("%.*s", (int)length, name)), valid_names.chars);
}

static unsigned get_pass_bit(const char *name) {
    return 1U << find_pass(name, strlen(name), 0);
}

static unsigned parse_disabled(const char *names) {
    unsigned disabled = 0;
    while (names && *names) {
        size_t length = strcspn(names, ",");
        disabled |= 1U << find_pass(names, length, 1);
        names += length + (names[length] == ',');
    }
    return disabled;
}

void pipeline_check_pass_names(const char *names) {
    parse_disabled(names);
}

/// Inserts copies so that each output is a distinct node that a kernel computes.
static void separate_outputs(struct graph *graph) {
    bool *is_output = NEW_ARRAY(get_scratch_arena(), bool, graph->nodes.count);
    graph->is_folding_enabled = false;
    for (int i = 0; i < graph->outputs.count; i++) {
        struct node *output = graph->outputs.items[i];
        graph->instruction_index = output->instruction_index;
        if (output->binding_time != RUN_TIME || output->operand_count == 0 ||
            node_is_effect(output) || is_output[output->id])
            graph->outputs.items[i] =
                graph_add_node(graph, &(struct node){NODE_ELEMENTWISE, output->dtype, output->shape,
                                                     ELEMENTWISE_COPY, .copy_id = i + 1,
                                                     .operand_count = 1, .operands = &output});
        is_output[output->id] = true;
    }
    graph->is_folding_enabled = true;
}

/// An assertion's message belongs to the program, which the executable may outlive.
static void copy_check_messages(struct graph *graph) {
    FOR_EACH (check, graph->checks)
        check->message = arena_copy_string(graph->arena, check->message);
    FOR_EACH (node, graph->nodes)
        if ((*node)->is_assertion)
            (*node)->message = arena_copy_string(graph->arena, (*node)->message);
}

static void print_group(struct text *text, const struct schedule *schedule,
                        const struct fusion_group *group, const char *indent) {
    for (int i = 0; group->contraction && i < group->contraction->operand_count; i++)
        print_group(text, schedule, group->operand_groups[i], "    tile of ");
    for (int i = group->nodes.count - 1; i >= 0; i--) {
        const struct node_schedule *node_schedule =
            &schedule->node_schedules[group->nodes.items[i]->id];
        text_append(text, "%s%s", indent, node_schedule->is_stored ? "store " : "");
        if (node_schedule->alias_target)
            text_append(text, "in n%d%s ", node_schedule->alias_target->id,
                        shape_format(&node_schedule->index_in_target));
        node_print(text, group->nodes.items[i]);
    }
}

static void print_schedule(struct text *text, const struct schedule *schedule) {
    for (int i = 0; i < schedule->kernels.count; i++) {
        text_append(text, "kernel %d\n", i);
        print_group(text, schedule, schedule->kernels.items[i], "    ");
    }
}

/// The algorithms that are not disabled, as a NULL-terminated list in the scratch arena.
static const struct contraction_algorithm **list_algorithms(const struct pipeline_options *options,
                                                            unsigned disabled) {
    LIST(const struct contraction_algorithm *) enabled = {0};
    for (const struct contraction_algorithm *algorithm = options->algorithms; algorithm->name;
         algorithm++)
        if (!algorithm->pass_name || !(disabled & get_pass_bit(algorithm->pass_name)))
            PUSH(get_scratch_arena(), enabled, algorithm);
    PUSH(get_scratch_arena(), enabled, NULL);
    return enabled.items;
}

static struct graph *create_next_graph(struct arena *arena, struct dim_pool *pool,
                                       const struct pipeline_options *options) {
    struct graph *graph = graph_create(arena_create_child(arena), pool);
    graph->target = options->selection.target;
    return graph;
}

/// Replaces `previous`, which may be NULL, with `next`, the result of the pass `name`.
static struct graph *finish_pass(struct graph *previous, struct graph *next, const char *name) {
    if (previous)
        arena_clear(previous->arena);
#ifndef NDEBUG
    graph_verify(next, name);
#endif
    (void)name;
    return next;
}

struct schedule *pipeline_run(const struct graph *source, const struct pipeline_options *options,
                              struct arena *arena) {
    unsigned disabled = parse_disabled(options->disabled_passes);
    unsigned dumped = options->dump_name ? get_pass_bit(options->dump_name) : 0;
    struct dim_pool *pool = dim_pool_create(arena);
    struct graph *graph = NULL;
    for (int i = 0; passes[i].run; i++) {
        if (!(disabled >> i & 1)) {
            if (passes[i].run == lower_quantized_ops && options->quantizes_products) {
                struct graph *rounded = create_next_graph(arena, pool, options);
                insert_quantization(graph, rounded);
                graph = finish_pass(graph, rounded, "insert_quantization");
            }
            struct graph *next = create_next_graph(arena, pool, options);
            passes[i].run(graph ? graph : source, next);
            graph = finish_pass(graph, next, passes[i].name);
        }
        if (dumped >> i & 1)
            graph_print(options->dump, graph);
    }
    if (!(disabled & get_pass_bit("placement")) && graph_has_appends(graph)) {
        struct graph *marked = create_next_graph(arena, pool, options);
        mark_appends(graph, marked);
        graph = finish_pass(graph, marked, "mark_appends");
    }
    struct graph *selected = create_next_graph(arena, pool, options);
    select_algorithms(graph, selected, list_algorithms(options, disabled), &options->selection);
    graph = finish_pass(graph, selected, "select_algorithms");
    if (dumped & (get_pass_bit("pieces") | get_pass_bit("winograd") | get_pass_bit("paired") |
                  get_pass_bit("sparse")))
        graph_print(options->dump, graph);

    separate_outputs(graph);
    copy_check_messages(graph);
    struct schedule *schedule =
        schedule_create(graph, (struct fusion_options){!(disabled & get_pass_bit("fusion")),
                                                       !(disabled & get_pass_bit("placement"))});
    schedule->allows_tile_pipelines = !(disabled & get_pass_bit("chain"));
    if (dumped & (get_pass_bit("fusion") | get_pass_bit("placement") | get_pass_bit("chain")))
        print_schedule(options->dump, schedule);
    return schedule;
}
