// Packed weights in bundles, and mapped bundles.
#include "tests/support/matrices.h"
#include "tests/support/resources.h"
#include "tests/support/system.h"

#include <string.h>
#include <unistd.h>

static const char *save_product_bundle(int seed, const char *targets) {
    const char *path = test_format("%s/model.kiln", create_test_directory());
    kiln_program *p = create_product_program(seed);
    cr_assert(!kiln_save_bundle(p, NULL, targets, path), "%s", kiln_last_error());
    kiln_program_destroy(p);
    return path;
}

/// Overwrites the start of the program's own copy of make_matrix(seed).
static void corrupt_original_weights(const char *path, int seed) {
    struct file_contents file = read_file(path);
    char *weights = memmem(file.data, file.size, make_matrix(seed).data, MATRIX_BYTES);
    cr_assert(weights);
    memset(weights, 0xff, 64);
    write_file(path, file.data, file.size);
}

Test(bundled_weights, are_not_packed_again_on_any_target) {
    const char *path = save_product_bundle(1, "all");
    corrupt_original_weights(path, 1);
    EXPECT_FAILURE(!kiln_load(path), "the checksum of the weights section");
    kiln_program *p = kiln_map_bundle(path);
    for (int i = 0; get_test_target(i); i++) {
        kiln_executable *executable =
            kiln_compile(p, &(kiln_options){.target = get_test_target(i)});
        cr_expect(computes_product(executable, 1), "%s", get_test_target(i));
        kiln_executable_destroy(executable);
    }
    kiln_program_destroy(p);
}

Test(bundled_weights, corruption_is_detected) {
    const char *path = save_product_bundle(1, NULL);
    struct file_contents file = read_file(path);
    file.data[file.size - MATRIX_BYTES / 2] ^= 1;
    write_file(path, file.data, file.size);
    EXPECT_FAILURE(!kiln_load(path), "the checksum of the packed weights section");
    EXPECT_FAILURE(!kiln_check(path), "the checksum of the packed weights section");
    cr_assert(!truncate(path, (off_t)file.size - 1));
    EXPECT_FAILURE(!kiln_map_bundle(path), "truncated");
}

Test(bundled_weights, are_used_in_place_from_a_mapping_that_outlives_its_file) {
    const char *path = save_product_bundle(1, NULL);
    count_allocations();
    int descriptor_count = count_open_descriptors();
    kiln_program *p = kiln_map_bundle(path);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_program_destroy(p);
    cr_expect_lt(allocations.live_bytes, MATRIX_BYTES);
    cr_assert(!rename(save_product_bundle(2, NULL), path));
    cr_expect(computes_product(executable, 1));
    kiln_executable_destroy(executable);
    cr_expect_eq(count_open_descriptors(), descriptor_count);
    expect_product(kiln_map_bundle(path), 2);
}

Test(bundled_weights, are_copied_from_memory) {
    struct file_contents file = read_file(save_product_bundle(1, NULL));
    kiln_program *p = kiln_bundle_from_memory(file.data, file.size);
    memset(file.data, 0xff, file.size);
    expect_product(p, 1);
}

Test(bundled_weights, are_not_confused_with_those_of_an_extended_program) {
    kiln_program *p = kiln_map_bundle(save_product_bundle(1, NULL));
    kiln_var other = add_tensor_constant(p, make_matrix(2)); // It needs the same kernel.
    kiln_output(p, "z", kiln_matmul(p, kiln_input_at(p, 0).value, other, false, false, 1));
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, MATRIX_ROWS));
    expect_outputs(p, &x, evaluate_program(p, &x), 1e-5);
    kiln_program_destroy(p);
}

Test(bundled_weights, a_parameter_of_a_mapped_bundle_can_be_set) {
    const char *path = test_format("%s/model.kiln", create_test_directory());
    kiln_tensor initial = make_matrix(1), replacement = make_matrix(2);
    kiln_program *p = create_test_program();
    add_matrix_product(p, kiln_parameter(p, "w", KILN_F32, initial.shape, initial.data));
    cr_assert(!kiln_save_bundle(p, NULL, NULL, path));
    kiln_program *mapped = kiln_map_bundle(path);
    kiln_executable *executable = kiln_compile(mapped, NULL);
    cr_expect(computes_product(executable, 1));
    cr_expect(!kiln_set_parameter(executable, "w", &replacement) &&
              computes_product(executable, 2));
    kiln_executable_destroy(executable);
    expect_product(mapped, 1);
}

Test(bundled_weights, the_command_omits_them_and_maps_a_bundle) {
    const char *command = get_build_path("kiln"), *packed = save_product_bundle(1, NULL),
               *unpacked = test_format("%s/unpacked.kiln", create_test_directory());
    cr_assert_eq(SPAWN(command, "compile", packed, "-o", unpacked, "--no-pack").status, 0);
    cr_expect_leq(read_file(unpacked).size + MATRIX_BYTES, read_file(packed).size);
    expect_product(kiln_map_bundle(unpacked), 1);
    corrupt_original_weights(packed, 1); // Only a mapped bundle's weights are not verified.
    cr_expect_eq(SPAWN(command, "explain", packed).status, 1);
    cr_expect_eq(SPAWN(command, "explain", packed, "--map").status, 0);
}

Test(bundled_weights, only_a_bundle_can_be_mapped) {
    EXPECT_FAILURE(!kiln_map_bundle(get_source_path("examples/digits")), "is not a bundle");
}
