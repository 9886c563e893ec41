#include "tests/support/models.h"

#include <glob.h>
#include <string.h>

static kiln_tensor *read_tensors(const char *directory, int count) {
    kiln_tensor *tensors = test_allocate(count * sizeof *tensors);
    const char *path = test_format("%s/tensors.npy", directory);
    FILE *file = fopen(path, "rb");
    cr_assert(file, "cannot open %s", path);
    for (int i = 0; i < count; i++)
        tensors[i] = tensor_read(file, path);
    cr_assert_eq(fgetc(file), EOF, "%s has tensors for more inputs or outputs", directory);
    fclose(file);
    return tensors;
}

void expect_stored_results(kiln_program *p, const char *directory) {
    cr_assert(p, "%s", kiln_last_error());
    int input_count = kiln_input_count(p), output_count = kiln_output_count(p);
    const kiln_tensor *tensors = read_tensors(directory, input_count + output_count);
    const kiln_tensor *results = run_program(p, NULL, tensors);
    for (int i = 0; i < output_count; i++) {
        const char *difference = tensor_find_difference(results[i], tensors[input_count + i], 1e-5);
        cr_expect_null(difference, "%s, output %s: %s", directory, kiln_output_at(p, i).name,
                       difference);
    }
    kiln_program_destroy(p);
}

void expect_stored_results_on_every_target(const char *directory) {
    kiln_program *p = kiln_load(directory);
    cr_assert(p, "%s", kiln_last_error());
    int input_count = kiln_input_count(p);
    const kiln_tensor *tensors = read_tensors(directory, input_count + kiln_output_count(p));
    expect_outputs(p, tensors, tensors + input_count, 1e-5);
    kiln_program_destroy(p);
}

void expect_stored_output(kiln_program *p, const char *directory) {
    cr_assert(p, "%s", kiln_last_error());
    expect_outputs(p, TENSORS(tensor_from_file(test_format("%s/x.npy", directory))),
                   TENSORS(tensor_from_file(test_format("%s/y.npy", directory))), 1e-5);
    kiln_program_destroy(p);
}

void for_each_match(const char *pattern, void (*check)(const char *path)) {
    glob_t matches;
    cr_assert_eq(glob(get_source_path(pattern), 0, NULL, &matches), 0, "nothing matches %s",
                 pattern);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        check(matches.gl_pathv[i]);
    globfree(&matches);
}

static void check_results(const char *directory) {
    expect_stored_results(kiln_load(directory), directory);
}

void expect_all_stored_results(const char *pattern) {
    for_each_match(pattern, check_results);
}

static void check_corruptions(const char *path) {
    enum { ITERATION_COUNT = 120 };
    struct file_contents file = read_file(path);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        char *byte = file.data + random_below((int)file.size), old = *byte;
        *byte = (char)(iteration % 2 ? random_below(256) : old ^ 1 << random_below(3));
        size_t size = iteration % 10 ? file.size : (size_t)random_below((int)file.size);
        kiln_program *p = load_contents((struct file_contents){file.data, size});
        cr_expect(p || !strstr(kiln_last_error(), "internal error"), "%s: %s", path,
                  kiln_last_error());
        kiln_program_destroy(p);
        *byte = old;
    }
}

void expect_corruption_is_handled(const char *pattern) {
    for_each_match(pattern, check_corruptions);
}

kiln_program *load_contents(struct file_contents model) {
    return kiln_load_from_memory(model.data, model.size, NULL, 0);
}

struct file_contents patch_contents(struct file_contents file, struct file_contents old,
                                    struct file_contents new) {
    cr_assert(old.size == new.size && memmem(file.data, file.size, old.data, old.size), "%s",
              old.data);
    file.data = memcpy(test_allocate(file.size + 1), file.data, file.size);
    const char *end = file.data + file.size;
    for (char *match = file.data; (match = memmem(match, end - match, old.data, old.size));
         match += old.size)
        memcpy(match, new.data, new.size);
    return file;
}
