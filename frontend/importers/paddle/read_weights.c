// The .pdiparams file: one record for each parameter, in the order of their names, with no index.
// A record is a few versions and counts, a protobuf message of type and shape, and the data.
#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/common/wrong_formats.h"
#include "frontend/importers/paddle/graph.h"
#include "frontend/importers/paddle/types.h"
#include "paddle.pb-c.h"

#include <stdlib.h>
#include <string.h>

struct reader {
    const struct model_file *source;
    const char *parameter;
    size_t offset;
};

static struct blob_range consume_bytes(struct reader *r, uint64_t size) {
    REQUIRE(size <= r->source->contents.size - r->offset,
            "%s ends inside the parameter %s: it is cut short, or belongs to another model",
            r->source->label, quote_name(r->parameter));
    r->offset += size;
    return blob_slice(r->source->contents, r->offset - size, size);
}

static uint64_t read_unsigned(struct reader *r, int size) {
    uint64_t value = 0;
    blob_read(consume_bytes(r, size), &value);
    return value;
}

static void require_record(const struct reader *r, bool condition) {
    REQUIRE(condition, "%s is not a Paddle weights file, or is damaged, at the parameter %s",
            r->source->label, quote_name(r->parameter));
}

static struct model_value read_record_header(struct reader *r) {
    require_record(r, read_unsigned(r, 4) == 0);
    for (uint64_t level_count = read_unsigned(r, 8); level_count > 0; level_count--)
        consume_bytes(r, read_unsigned(r, 8));
    require_record(r, read_unsigned(r, 4) == 0);
    size_t size = read_unsigned(r, 4);
    const Legacy__Layout *layout = protobuf_unpack(
        &legacy__layout__descriptor, blob_read_bytes(get_scratch_arena(), consume_bytes(r, size)));
    require_record(r, layout);
    return paddle_make_tensor_type(layout->dtype, layout->sizes, layout->n_sizes);
}

static struct blob_range read_record(struct reader *r, const struct model_value *parameter) {
    r->parameter = parameter->parameter_name;
    if (!parameter->is_tensor)
        fail(KILN_UNSUPPORTED, "the parameter %s has the unsupported type %s",
             quote_name(r->parameter), format_declared_type(parameter));
    struct model_value stored_type = read_record_header(r);
    REQUIRE(strcmp(format_declared_type(&stored_type), format_declared_type(parameter)) == 0,
            "%s belongs to another model: it has %s where the graph's parameter %s is %s",
            r->source->label, format_declared_type(&stored_type), quote_name(r->parameter),
            format_declared_type(parameter));
    size_t bytes = kiln_tensor_bytes(&(kiln_tensor){stored_type.dtype, stored_type.shape});
    require_record(r, bytes != SIZE_MAX);
    return consume_bytes(r, bytes);
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(struct model_value *const *)a)->parameter_name,
                  (*(struct model_value *const *)b)->parameter_name);
}

static void read_records(const struct model_file *file, struct model_value **parameters,
                         int count) {
    reject_known_wrong_formats(file);
    struct reader reader = {file};
    for (int i = 0; i < count; i++)
        parameters[i]->file_data = read_record(&reader, parameters[i]);
    REQUIRE(reader.offset == file->contents.size,
            "%s belongs to another model: it has %zu bytes left after the last parameter, %s",
            file->label, file->contents.size - reader.offset, quote_name(reader.parameter));
}

static void read_parameter_file(const struct paddle_graph *graph, struct model_value **parameter) {
    const char *name = (*parameter)->parameter_name;
    REQUIRE(*name != '/' && !strstr(scratch_format("/%s/", name), "/../"),
            "the parameter name %s is a path outside the model's directory", quote_name(name));
    const char *path = scratch_format("%s%s", graph->weights_directory, name);
    read_records(
        &(struct model_file){quote_name(path), blob_get_range(blob_open_file(graph->arena, path))},
        parameter, 1);
}

void paddle_read_weights(struct paddle_graph *graph, const struct model_file *weights) {
    int count = graph->parameters.count;
    if (count == 0)
        return;
    struct model_value **parameters = graph->parameters.items;
    qsort(parameters, count, sizeof(struct model_value *), compare_names);
    for (int i = 1; i < count; i++)
        REQUIRE(compare_names(&parameters[i - 1], &parameters[i]) != 0,
                "the graph has two parameters named %s", quote_name(parameters[i]->parameter_name));
    if (graph->weights_directory) {
        FOR_EACH (parameter, graph->parameters)
            read_parameter_file(graph, parameter);
        return;
    }
    if (weights->read_error)
        fail(KILN_IO, "the graph has %d parameters, but %s", count, weights->read_error);
    read_records(weights, parameters, count);
}
