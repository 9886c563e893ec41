// Creates a bundle: plans the program for each target, and collects its kernels' libraries and
// packed weights.
#include "kiln/bundle.h"
#include "base/integer.h"
#include "driver/bundled_weights.h"
#include "driver/compile.h"
#include "target/topology.h"

#include "driver/bundled_code.h"
#include "driver/options.h"
#include "frontend/model_path.h"
#include "frontend/program/program.h"
#include "target/host.h"

#include <limits.h>
#include <string.h>

typedef unsigned target_set; ///< A bit for each index of target_get.

static target_set parse_target(const char *name, const kiln_options *options) {
    const struct target *requested = NULL, *target = NULL;
    if (strcmp(name, "all") != 0)
        requested = target_find(strcmp(name, "host") == 0 ? options->target : name,
                                "a target other than host or all");
    target_set targets = 0;
    for (int i = 0; (target = target_get(i)); i++)
        if ((!requested || target == requested) &&
            target_runs_on(target, host_get_architecture_features()))
            targets |= 1U << i;
    if (!targets)
        fail(KILN_UNSUPPORTED, "code for %s must be compiled on a processor of its own family",
             name);
    return targets;
}

static target_set parse_targets(const char *target_names, const kiln_options *options) {
    target_set targets = 0;
    for (char *rest = scratch_format("%s", target_names ? target_names : "host"); rest;)
        targets |= parse_target(strsep(&rest, ","), options);
    return targets;
}

/// Returns the program as loading the bundle will produce it, since the code must match that
/// program.
static kiln_program *reload_program(struct saved_program saved) {
    kiln_program **holder = program_create_owner(get_scratch_arena());
    *holder = kiln_load_from_memory(saved.graph.data, saved.graph.size, saved.weights.data,
                                    saved.weights.size);
    if (!*holder)
        rethrow_error();
    return *holder;
}

struct entry_collection {
    bundle_entries entries;
    struct table keys; ///< Equal entries are kept once, even across targets.
};

/// Adds a copy of `data`, padded with zeros to a multiple of `alignment`, unless `key` is NULL or
/// is already in `collection`.
static void add_entry(struct entry_collection *collection, const char *key, struct bytes data,
                      int64_t alignment) {
    static const char zeros[DATA_ALIGNMENT];
    if (!key || table_find_name(&collection->keys, key))
        return;
    *table_find_or_insert_name(&collection->keys, get_scratch_arena(), key) = collection;
    struct bytes parts[] = {data, {zeros, round_up((int64_t)data.size, alignment) - data.size}};
    PUSH(get_scratch_arena(), collection->entries,
         (struct bundle_entry){key, bytes_join(get_scratch_arena(), parts, COUNT_OF(parts))});
}

static void collect_packed_weights(struct entry_collection *collection, const kiln_program *program,
                                   const struct plan *plan, int thread_count, struct arena *arena) {
    const char **keys = bundle_make_weight_keys(plan);
    const struct instance *instance =
        instance_create(plan, program->parameters.items, NULL, NULL, thread_count,
                        (struct compile_settings){0}, arena);
    for (int i = 0; i < plan->buffers.count; i++)
        add_entry(collection, keys[i],
                  (struct bytes){instance->weights->data[i], plan->buffers.items[i].bytes},
                  DATA_ALIGNMENT);
}

static void collect_kernels(struct entry_collection *collection, const struct plan *plan,
                            const struct bundle *source_bundle, const kiln_options *options,
                            struct arena *arena) {
    int count = plan_count_functions(plan);
    struct cache_request *requests = create_code_requests(plan, arena);
    bundle_supply_libraries(source_bundle, options, requests, count, arena);
    cache_fetch(requests, count,
                &(struct cache_options){count_available_processors(), options->progress,
                                        options->progress_state});
    for (const struct cache_request *request = requests; request < requests + count; request++)
        if (!request->function)
            add_entry(collection, bundle_make_kernel_key(request->code), request->library, 1);
}

static bundle_parts make_bundle(const kiln_program *program, const kiln_options *requested_options,
                                const char *target_names, bool packs_weights) {
    kiln_options options = options_resolve(program, requested_options);
    target_set targets = parse_targets(target_names, &options);
    struct saved_program saved = saved_encode(program, DATA_ALIGNMENT);
    const kiln_program *copy = reload_program(saved);
    struct entry_collection kernels = {0}, packed_weights = {0};
    struct text target_list = text_create(get_scratch_arena());
    for (int id = CHAR_BIT * sizeof targets - 1; id >= 0; id--) {
        if (targets >> id & 1) {
            options.target = target_get(id)->name;
            text_append(&target_list, "%s%s", target_list.length ? "," : "", options.target);
            struct arena *arena = arena_create_child(get_scratch_arena());
            const struct plan *plan = compile_plan(copy, &options, arena, NULL, NULL);
            collect_kernels(&kernels, plan, program->bundle, &options, arena);
            if (packs_weights)
                collect_packed_weights(&packed_weights, copy, plan, options.threads, arena);
            arena_clear(arena);
        }
    }
    struct bundle bundle = {get_build_id(), target_list.chars, options.disable, options.precision};
    return bundle_encode(&bundle, saved, kernels.entries, packed_weights.entries);
}

static kiln_status save_bundle(const kiln_program *program, const kiln_options *options,
                               const char *targets, const char *path, bool packs_weights) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    REQUIRE(path && *path, "kiln_save_bundle: path is %s", path ? "empty" : "NULL");
    REQUIRE(!is_named_as_model(path),
            "path %s is the name of a model's file: end it in " BUNDLE_EXTENSION, quote_name(path));
    bundle_parts parts = make_bundle(program, options, targets, packs_weights);
    file_commit(file_write_replacement(path, path, parts.items, parts.count), path);
    return error_scope_leave(&scope);
}

kiln_status kiln_save_bundle(const kiln_program *program, const kiln_options *options,
                             const char *targets, const char *path) {
    return save_bundle(program, options, targets, path, true);
}

kiln_status kiln_save_unpacked_bundle(const kiln_program *program, const kiln_options *options,
                                      const char *targets, const char *path) {
    return save_bundle(program, options, targets, path, false);
}

void *kiln_bundle_to_memory(const kiln_program *program, const kiln_options *options,
                            const char *targets, size_t *size) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    REQUIRE(size, "kiln_bundle_to_memory: output parameter size is NULL");
    bundle_parts parts = make_bundle(program, options, targets, false);
    *size = bytes_get_total_size(parts.items, parts.count);
    void **pending_result = arena_create_heap_owner(get_scratch_arena());
    void *bytes = *pending_result = heap_allocate(*size);
    bytes_gather(bytes, parts.items, parts.count);
    *pending_result = NULL;
    error_scope_leave(&scope);
    return bytes;
}
