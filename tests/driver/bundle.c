// Bundles. Unless a test says otherwise, they run with no compiler and no cache.
#include "frontend/serialization/bundle.h"
#include "frontend/program/program.h"
#include "target/host.h"
#include "tests/support/resources.h"
#include "tests/support/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MODEL "tests/frontend/paddle/mobile"

static const char *make_temporary_path(const char *name) {
    return test_format("%s/%s", create_test_directory(), name);
}

static const char *get_parent_directory(const char *path) {
    return test_format("%.*s", (int)(strrchr(path, '/') - path), path);
}

/// Makes the compiler and the cache unavailable. Returns the cache directory, which does not exist.
static const char *disable_compiler(void) {
    const char *cache = make_temporary_path("cache");
    setenv("KILN_CACHE_DIR", cache, true);
    setenv("KILN_COMPILER", "/nonexistent", true);
    return cache;
}

static const char *save_model_bundle(const char *targets, const kiln_options *options) {
    const char *path = make_temporary_path("model.kiln");
    kiln_program *p = kiln_load(get_source_path(MODEL));
    cr_assert(kiln_save_bundle(p, options, targets, path) == KILN_OK, "%s", kiln_last_error());
    kiln_program_destroy(p);
    return path;
}

/// Returns the failure's message, or NULL if the results are Paddle's. Destroys the program.
static const char *get_run_error(kiln_program *p, const kiln_options *options) {
    kiln_tensor x = tensor_from_file(get_source_path(MODEL "/x.npy"));
    const char *error = NULL;
    cr_assert(p, "%s", kiln_last_error());
    kiln_tensor *y = try_run(p, options, &x, &error);
    kiln_program_destroy(p);
    return y ? tensor_find_difference(*y, tensor_from_file(get_source_path(MODEL "/y.npy")), 1e-5)
             : error;
}

static void expect_runs(kiln_program *p, const kiln_options *options) {
    const char *error = get_run_error(p, options);
    cr_expect(!error, "%s", error);
}

Test(bundle, runs_on_each_of_its_targets_and_makes_no_cache) {
    const char *path = save_model_bundle("all", NULL), *cache = disable_compiler();
    for (int i = 0; get_test_target(i); i++)
        expect_runs(kiln_load(path), &(kiln_options){.target = get_test_target(i)});
    expect_runs(kiln_load(path), NULL);
    expect_runs(kiln_load(get_parent_directory(path)), NULL);
    cr_expect(access(cache, F_OK) != 0);
}

Test(bundle, selects_the_best_target_that_it_has) {
    const char *path = save_model_bundle("portable", NULL);
    disable_compiler();
    kiln_program *p = kiln_load(path);
    cr_expect_str_eq(kiln_bundle_targets(p), "portable");
    kiln_executable *executable = kiln_compile(p, NULL);
    cr_expect_str_eq(kiln_executable_describe(executable).target, "portable");
    kiln_executable_destroy(executable);
    expect_runs(p, NULL);
}

Test(bundle, names_the_processor_that_it_has_no_code_for) {
    if (!host_get_architecture_features())
        cr_skip_test("this family of processors has one target");
    const char *path = save_model_bundle("avx2,amx", NULL);
    const kiln_options portable = {.target = "portable"};
    expect_runs(kiln_load(path), &portable); // The compiler generates the missing code.
    disable_compiler();
    EXPECT_FAILURE(get_run_error(kiln_load(path), &portable), "has code for \"amx,avx2\"",
                   "portable at best", "kiln compile --target portable");
}

Test(bundle, keeps_its_options_unless_they_are_overridden) {
    const kiln_options options = {.disable = "fusion", .precision = KILN_PRECISION_BF16X3};
    const char *path = save_model_bundle(NULL, &options);
    disable_compiler();
    expect_runs(kiln_load(path), NULL);
    EXPECT_FAILURE(get_run_error(kiln_load(path), &(kiln_options){.disable = ""}), "other passes",
                   "it has precision bf16x3 and disable \"fusion\"");
}

Test(bundle, serves_every_size_and_outlives_its_bytes) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n"), kiln_symbol(p, "m")));
    kiln_var sums = kiln_reduce_sum(p, kiln_relu(p, x), KILN_DIMS(1), false);
    kiln_output(p, "y",
                kiln_add(p, sums, kiln_parameter(p, "b", KILN_F32, KILN_SCALAR, &(float){5})));
    size_t size = 0;
    void *bytes = kiln_bundle_to_memory(p, NULL, NULL, &size);
    disable_compiler();
    kiln_program *loaded = kiln_bundle_from_memory(bytes, size);
    kiln_free(bytes);
    kiln_executable *executable = kiln_compile(loaded, NULL);
    kiln_program_destroy(loaded);
    kiln_context *context = kiln_context_create(executable);
    for (int n = 0, m = 1; m < 300; n++, m += 7) {
        kiln_tensor twos = F32(KILN_SHAPE(n, m), 2);
        cr_assert(!kiln_bind_input(context, "x", &twos) && !kiln_run(context), "%s",
                  kiln_last_error());
        cr_expect_null(tensor_find_difference(copy_context_output(context, "y"),
                                              F32(KILN_SHAPE(n), 2 * m + 5), 0));
    }
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

Test(bundle, is_written_again_from_its_own_code) {
    const char *path = save_model_bundle("host,portable", NULL),
               *copy = make_temporary_path("copy");
    disable_compiler();
    kiln_program *p = kiln_load(path);
    cr_assert(!kiln_save_bundle(p, NULL, kiln_bundle_targets(p), copy), "%s", kiln_last_error());
    kiln_program_destroy(p);
    expect_runs(kiln_load(copy), NULL);
}

Test(bundle, any_corruption_is_detected) {
    struct file_contents file = read_file(save_model_bundle(NULL, NULL));
    for (size_t offset = 0; offset < file.size; offset += offset < 100 ? 1 : 97) {
        EXPECT_FAILURE(!kiln_bundle_from_memory(file.data, offset), "bundle");
        file.data[offset] ^= 4;
        EXPECT_FAILURE(!kiln_bundle_from_memory(file.data, file.size), "bundle");
        file.data[offset] ^= 4;
    }
    EXPECT_FAILURE(!kiln_bundle_from_memory(file.data, file.size + 1), "1 more byte follows");
    file.data[8] = 3;
    EXPECT_FAILURE(!kiln_bundle_from_memory(file.data, file.size), "version 3", "reads 1 to 2");
}

Test(bundle, is_rejected_where_a_model_without_code_is_expected) {
    const char *path = save_model_bundle(NULL, NULL), *renamed = make_temporary_path("model.onnx");
    struct file_contents file = read_file(path);
    write_file(renamed, file.data, file.size);
    EXPECT_FAILURE(!kiln_load(renamed), "holds machine code", ".kiln");
    EXPECT_FAILURE(!kiln_load_from_memory(file.data, file.size, NULL, 0), "holds machine code");

    struct file_contents graph =
        read_file(get_source_path("tests/frontend/onnx/opset_9/model.onnx"));
    write_file(test_format("%s/other.onnx", get_parent_directory(path)), graph.data, graph.size);
    kiln_program *p = kiln_load(get_parent_directory(path));
    cr_expect(p && !kiln_bundle_targets(p));
    kiln_program_destroy(p);
}

Test(bundle, a_failure_leaves_the_earlier_file) {
    const char *path = save_model_bundle("portable", NULL);
    kiln_program *p = kiln_load(get_source_path(MODEL));
    EXPECT_FAILURE(kiln_save_bundle(p, NULL, "portable,", path), "a target", "avx2 or portable");
    EXPECT_FAILURE(kiln_save_bundle(p, NULL, NULL, make_temporary_path("a.json")),
                   "end it in .kiln");
    disable_compiler();
    EXPECT_FAILURE(kiln_save_bundle(p, NULL, NULL, path), "cannot start the compiler");
    kiln_program_destroy(p);
    cr_expect_eq(count_directory_entries(get_parent_directory(path), NULL), 1);
    expect_runs(kiln_load(path), NULL);
}

Test(bundle, any_allocation_may_fail) {
    count_allocations();
    kiln_program *p = create_test_program();
    add_output(p, kiln_relu(p, add_input_like(p, F32(KILN_SHAPE(3), 1))));
    long initial_bytes = allocations.live_bytes, failure_count = 0;
    for (bool done = false; !done; failure_count += !done) {
        allocations.failure_countdown = failure_count;
        size_t size = 0;
        void *bytes = kiln_bundle_to_memory(p, NULL, NULL, &size);
        kiln_program *loaded = bytes ? kiln_bundle_from_memory(bytes, size) : NULL;
        kiln_executable *executable = loaded ? kiln_compile(loaded, NULL) : NULL;
        done = executable != NULL && allocations.failure_countdown >= 0;
        cr_assert(executable || kiln_last_status() == KILN_NO_MEMORY, "%s", kiln_last_error());
        kiln_executable_destroy(executable);
        kiln_program_destroy(loaded);
        kiln_free(bytes);
        cr_assert_eq(allocations.live_bytes, initial_bytes);
    }
    allocations.failure_countdown = -1;
    cr_expect_gt(failure_count, 10);
}

/// Each file was written by the first release of its version, from the saved program beside it.
/// Never write one again.
static void expect_stored_bundle_runs(kiln_program *(*load)(const char *path), int version) {
    kiln_program *p =
        load(get_source_path(test_format("tests/frontend/saved/version%d.kiln", version)));
    cr_assert(p, "%s", kiln_last_error());
    kiln_tensor x = tensor_from_file(get_source_path("tests/frontend/saved/x.npy"));
    kiln_tensor expected[] = {
        tensor_from_file(get_source_path("tests/frontend/saved/scores.npy")),
        tensor_from_file(get_source_path("tests/frontend/saved/classes.npy"))};
    expect_outputs(p, &x, expected, 1e-5);
    kiln_program_destroy(p);
}

Test(bundle, each_format_version_gives_the_same_results_in_every_release) {
    for (int version = 1; version <= 2; version++) {
        expect_stored_bundle_runs(kiln_load, version);
        expect_stored_bundle_runs(kiln_map_bundle, version);
    }
}

Test(bundle, code_from_another_release_is_not_run) {
    kiln_program *p = kiln_load(save_model_bundle(NULL, NULL));
    ((struct bundle *)p->bundle)->build_id = "Kiln 0.0.1";
    disable_compiler();
    EXPECT_FAILURE(get_run_error(p, NULL), "is from \"Kiln 0.0.1\"", "make the bundle again");
}
