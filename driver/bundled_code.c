#include "driver/bundled_code.h"

#include "base/text.h"
#include "digest.h"
#include "target/host.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

const char *get_build_id(void) {
    return "Kiln " KILN_VERSION " for " KILN_PROCESSOR_FAMILY ", build " KILN_SOURCE_DIGEST;
}

const char *bundle_make_kernel_key(struct bytes code) {
    XXH128_hash_t hash = XXH3_128bits(code.data, code.size);
    return scratch_format("%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

bool bundle_is_current(const struct bundle *bundle) {
    return bundle && strcmp(bundle->build_id, get_build_id()) == 0;
}

static bool has_target(const struct bundle *bundle, const char *name) {
    return strstr(scratch_format(",%s,", bundle->targets), scratch_format(",%s,", name));
}

const struct target *bundle_choose_target(const struct bundle *bundle, feature_set features) {
    const struct target *chosen = target_choose_within(features), *target = NULL;
    if (!bundle_is_current(bundle))
        return chosen;
    const struct target *bundled = NULL;
    for (int i = 0; (target = target_get(i)); i++) {
        // Code that is tuned for another processor is preferred only to a lesser instruction set.
        bool is_mistuned =
            bundled && bundled->isa == target->isa && !target_suits(target, features);
        if (target_runs_on(target, features) && has_target(bundle, target->name) && !is_mistuned)
            bundled = target;
    }
    return bundled ? bundled : chosen;
}

static const char *describe_miss_reason(const struct bundle *bundle, const kiln_options *options) {
    if (!bundle_is_current(bundle))
        return scratch_format(
            "the bundle's code is from %s, and this is %s: make the bundle again, with "
            "`kiln compile`",
            quote_name(bundle->build_id), quote_name(get_build_id()));
    if (!has_target(bundle, options->target))
        return scratch_format(
            "the bundle has code for %s, but this processor %s %s at best: make the "
            "bundle again, with `kiln compile --target %s`",
            quote_name(bundle->targets),
            options->target == target_choose_within(host_get_features())->name ? "runs"
                                                                               : "is limited to",
            options->target, options->target);
    if (options->precision != bundle->precision ||
        strcmp(options->disable, bundle->disabled_passes) != 0)
        return scratch_format(
            "the bundle's code is for another precision, or other passes, than those requested: it "
            "has precision %s and disable %s, but the options have precision %s and disable %s",
            kiln_precision_name(bundle->precision), quote_name(bundle->disabled_passes),
            kiln_precision_name(options->precision), quote_name(options->disable));
    return "the bundle lacks some of the program's kernels: the program has been extended, or Kiln "
           "has changed";
}

const char *bundle_supply_libraries(const struct bundle *bundle, const kiln_options *options,
                                    struct cache_request *requests, int count,
                                    struct arena *arena) {
    struct table copies = {0};
    bool is_complete = true;
    for (struct cache_request *request = requests; bundle && request < requests + count;
         request++) {
        if (request->function)
            continue;
        const char *key = bundle_make_kernel_key(request->code);
        const struct bytes *library =
            bundle_is_current(bundle) ? table_find_name(&bundle->libraries, key) : NULL;
        if (!library) {
            is_complete = false;
            continue;
        }
        void **copy = table_find_or_insert_name(&copies, get_scratch_arena(), key);
        *copy = *copy ? *copy : arena_copy(arena, library->data, library->size);
        request->library = (struct bytes){*copy, library->size};
    }
    return is_complete ? NULL : arena_copy_string(arena, describe_miss_reason(bundle, options));
}
