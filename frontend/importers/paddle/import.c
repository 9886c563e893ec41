// From a Paddle graph and its weights to a program.
#include "frontend/importers/paddle/convert.h"
#include "frontend/importers/paddle/graph.h"

#include <stdlib.h>
#include <string.h>

static void try_read_weights(struct import *import, struct paddle_graph *graph,
                             const struct model_file *weights) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        import_record_failure(import, "", "");
        FOR_EACH (parameter, graph->parameters)
            (*parameter)->file_data.blob = NULL;
        return;
    }
    paddle_read_weights(graph, weights);
    error_scope_leave(&scope);
}

static int compare_columns(const void *left, const void *right) {
    double a = op_get_number_attribute(left, "col", 0),
           b = op_get_number_attribute(right, "col", 0);
    return (a > b) - (a < b);
}

void paddle_sort_io_ops(struct model_op *ops, int count) {
    if (count > 1)
        qsort(ops, count, sizeof *ops, compare_columns);
}

static struct model_port make_port(const struct model_op *op, model_values values) {
    const struct model_attribute *name = op_find_attribute(op, "name");
    REQUIRE(name && name->string && values.count == 1 && values.items[0],
            "the %s at %s must have a name attribute and 1 value, but has %s and %d", op->type,
            quote_name(op->name), name && name->string ? quote_name(name->string) : "no name",
            values.count);
    return (struct model_port){name->string, values.items[0]};
}

/// Builds the graph of `top`, turning its data, feed and fetch ops into inputs and outputs.
static struct model_graph extract_ports(struct model_block top) {
    struct arena *arena = get_scratch_arena();
    struct model_graph graph = {0};
    LIST(struct model_op) fetches = {0};
    FOR_EACH (op, top.ops) {
        if (strcmp(op->type, "data") == 0 || strcmp(op->type, "feed") == 0)
            PUSH(arena, graph.inputs, make_port(op, op->outputs));
        else if (strcmp(op->type, "fetch") == 0)
            PUSH(arena, fetches, *op);
        else
            PUSH(arena, graph.root_block.ops, *op);
    }
    REQUIRE(fetches.count > 0, "it has no fetch op, so it was not saved for inference");
    paddle_sort_io_ops(fetches.items, fetches.count);
    FOR_EACH (op, fetches)
        PUSH(arena, graph.outputs, make_port(op, op->inputs));
    return graph;
}

void paddle_import(struct import *import, struct paddle_graph graph,
                   const struct model_file *weights) {
    try_read_weights(import, &graph, weights);
    bool has_in_place_ops = paddle_analyse_data_flow(&graph);
    struct model_graph model = extract_ports(graph.top);
    model.has_in_place_ops = has_in_place_ops;
    model.named_values = graph.variables;
    convert_graph(import, &model, paddle_converter_families);
}
