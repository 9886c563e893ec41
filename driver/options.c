#include "driver/options.h"

#include "driver/bundled_code.h"
#include "frontend/program/program.h"
#include "target/topology.h"

kiln_options options_resolve(const kiln_program *program, const kiln_options *requested) {
    program_require_valid(program);
    kiln_options options = requested ? *requested : (kiln_options){0};
    REQUIRE(options.threads >= 0 && options.threads <= MAX_THREADS,
            "threads is %d, but must be from 0 to %d", options.threads, MAX_THREADS);
    REQUIRE((unsigned)options.precision <= KILN_PRECISION_INT8,
            "precision is %d, which is not a kiln_precision", options.precision);
    const struct bundle *bundle = program->bundle;
    if (!options.threads)
        options.threads = get_default_thread_count();
    if (!options.precision)
        options.precision = bundle ? bundle->precision : KILN_PRECISION_F32;
    if (!options.disable)
        options.disable = bundle_is_current(bundle) ? bundle->disabled_passes : "";
    options.target =
        bundle_choose_target(bundle, target_get_allowed_features(options.target))->name;
    return options;
}
