#include "frontend/importers/onnx/external.h"

#include "frontend/importers/common/wrong_formats.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *resolve_path(const char *path) {
    return realpath(path, arena_allocate(get_scratch_arena(), PATH_MAX, 1));
}

static bool is_in_directory(const char *path, const char *directory) {
    size_t length = directory ? strlen(directory) : 0;
    return length && strncmp(path, directory, length) == 0 && (path[length] == '/' || length == 1);
}

/// A download cache symlinks both of a model's files into a third directory, so the directory of
/// the model's resolved path is allowed too.
static struct blob_range read_relative_to_model(const struct external_data *external,
                                                const char *location) {
    const char *model_path = external->model_path, *resolved_model = resolve_path(model_path);
    const char *path = path_replace_file_name(model_path, location), *resolved = resolve_path(path);
    bool is_inside = *location != '/' && !strstr(scratch_format("/%s/", location), "/../");
    if (is_inside && resolved)
        is_inside =
            is_in_directory(resolved, resolve_path(path_replace_file_name(model_path, "."))) ||
            (resolved_model &&
             is_in_directory(resolved, resolve_path(path_replace_file_name(resolved_model, "."))));
    REQUIRE(is_inside, "external data location %s is outside the model's directory",
            quote_name(location));
    return blob_get_range(blob_open_file(external->arena, resolved ? resolved : path));
}

static struct blob_range get_external_file(struct external_data *external, const char *location) {
    struct blob_range **entry = (struct blob_range **)table_find_or_insert_name(
        &external->files, external->arena, location);
    if (*entry)
        return **entry;
    if (!external->model_path) {
        REQUIRE(!external->memory_file->read_error, "the model's tensors are in %s, but %s",
                quote_name(location), external->memory_file->read_error);
        REQUIRE(external->files.count == 1,
                "the model's tensors are in several files, including %s: load it by its path",
                quote_name(location));
    }
    struct blob_range file = external->model_path ? read_relative_to_model(external, location)
                                                  : external->memory_file->contents;
    *entry = arena_copy(external->arena, &file, sizeof file);
    return file;
}

static const char *find_external_entry(const Onnx__Tensor *tensor, const char *key,
                                       const char *default_value) {
    for (size_t i = 0; i < tensor->n_external; i++)
        if (strcmp(tensor->external[i]->key, key) == 0)
            return tensor->external[i]->value;
    return default_value;
}

struct blob_range read_external_tensor(struct external_data *external, const Onnx__Tensor *tensor,
                                       size_t default_size) {
    const char *location = find_external_entry(tensor, "location", "");
    const char *length = find_external_entry(tensor, "length", NULL);
    struct blob_range file = get_external_file(external, location);
    double offset = 0, size = (double)default_size;
    REQUIRE(parse_double(find_external_entry(tensor, "offset", "0"), &offset) && offset >= 0 &&
                (!length || (parse_double(length, &size) && size >= 0)),
            "external tensor %s has offset %s and length %s, but each must be a non-negative byte "
            "count",
            quote_name(tensor->name), quote_name(find_external_entry(tensor, "offset", "0")),
            length ? quote_name(length) : "unspecified");
    if (offset + size > (double)file.size) // Valid raw weights may start with any bytes.
        reject_known_wrong_formats(&(struct model_file){quote_name(location), file});
    REQUIRE(offset + size <= (double)file.size,
            "%s has %zu bytes, but tensor %s ends at byte %.0f: the file is cut short, or another "
            "model's",
            quote_name(location), file.size, quote_name(tensor->name), offset + size);
    return blob_slice(file, (size_t)offset, (size_t)size);
}
