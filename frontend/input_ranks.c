#include "frontend/input_ranks.h"

#include "base/cancellation.h"

#include <math.h>

enum {
    MAX_JOINT_RANK = 5, // The highest that is tried for each of several inputs.
    MAX_INPUT_COUNT = 4,
    // The search for several inputs gives up after this much work, in ops read and instructions
    // built.
    MAX_WORK = 1 << 17,
    COPIED_BYTES_PER_OP = 4096, // The constants of a model in memory are copied.
};

struct search {
    const struct model_files *files;
    const struct import *import; ///< The import that found the inputs.
    int input_count, rank_count;
    LIST(int *) solutions; ///< Each has a rank for each input.
    int *furthest;         ///< The ranks of the trial that converted the most ops.
    int furthest_op_count;
    int64_t work;
};

/// Returns the ranks of trial `index`, which are its digits in base `rank_count`.
static int *make_ranks(const struct search *search, int index) {
    int *ranks = NEW_ARRAY(get_scratch_arena(), int, search->input_count);
    for (int i = 0; i < search->input_count; i++, index /= search->rank_count)
        ranks[i] = index % search->rank_count;
    return ranks;
}

/// Returns the number of ops that convert with `ranks`, or INT32_MAX if the whole model does.
static int run_trial(struct search *search, const int *ranks) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        rethrow_if_fatal();
        return 0;
    }
    const struct import *trial = import_files(
        search->files, (struct import){get_scratch_arena(), .options = search->import->options,
                                       .mode = IMPORT_TRIAL, .inferred_ranks = ranks});
    search->work +=
        trial->op_count + trial->discarded_instruction_count + kiln_program_size(trial->program);
    int op_count = trial->diagnostics.count ? trial->converted_op_count : INT32_MAX;
    error_scope_leave(&scope);
    return op_count;
}

/// Returns false if the work passes its limit.
static bool run_trials(struct search *search) {
    const struct model_files *files = search->files;
    size_t copied_bytes =
        files->path ? 0 : files->graph.contents.size + files->weights.contents.size;
    for (int index = 0; index < pow(search->rank_count, search->input_count); index++) {
        search->work += (int64_t)(copied_bytes / COPIED_BYTES_PER_OP);
        if (search->input_count > 1 && search->work > MAX_WORK)
            return false;
        int *ranks = make_ranks(search, index), op_count = run_trial(search, ranks);
        if (op_count == INT32_MAX)
            PUSH(get_scratch_arena(), search->solutions, ranks);
        if (!search->furthest || op_count > search->furthest_op_count) {
            search->furthest = ranks;
            search->furthest_op_count = op_count;
        }
    }
    return true;
}

/// Returns the ranks that `input` has in any solution, as a bit mask.
static unsigned get_candidate_ranks(const struct search *search, int input) {
    unsigned ranks = 0;
    FOR_EACH (solution, search->solutions)
        ranks |= 1U << (*solution)[input];
    return ranks;
}

/// An input that may have been declared as a scalar is one, if it can be.
static void prefer_scalars(struct search *search) {
    for (int input = 0; input < search->input_count; input++) {
        if (!search->import->unranked_inputs.items[input].may_be_scalar ||
            !(get_candidate_ranks(search, input) & 1))
            continue;
        int kept_count = 0;
        FOR_EACH (solution, search->solutions)
            if ((*solution)[input] == 0)
                search->solutions.items[kept_count++] = *solution;
        search->solutions.count = kept_count;
    }
}

static void report_unknown_rank(struct import *import, const char *name) {
    set_last_error(KILN_INVALID,
                   "the input %s has no declared rank, and none could be inferred: give its "
                   "shape in input_shapes, or to the command as --shape %s=N,N,...",
                   quote_name(name), quote_name(name));
    import_record_failure(import, "", "");
    PUSH(import->arena, import->inputs, (kiln_check_port){name, "of unknown rank"});
}

struct import *import_with_ranks(const struct model_files *files, struct import request) {
    struct import *import = import_files(files, request);
    int input_count = import->unranked_inputs.count;
    if (!input_count)
        return import;
    struct search search = {files, import, input_count,
                            1 + (input_count == 1 ? KILN_MAX_RANK : MAX_JOINT_RANK)};
    if (input_count > MAX_INPUT_COUNT || !run_trials(&search))
        search = (struct search){files, import};
    prefer_scalars(&search);
    // If no ranks convert, the model has other problems, which the furthest trial shows best.
    if (search.solutions.count <= 1 && search.furthest) {
        request.inferred_ranks =
            search.solutions.count ? search.solutions.items[0] : search.furthest;
        return import_files(files, request);
    }
    for (int input = 0; input < input_count; input++)
        if (__builtin_popcount(get_candidate_ranks(&search, input)) != 1)
            report_unknown_rank(import, import->unranked_inputs.items[input].name);
    return import;
}
