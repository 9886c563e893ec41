// Large constants: in files that change, in lent memory, and shared between layouts.
#include "tests/support/matrices.h"
#include "tests/support/resources.h"
#include "tests/support/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// ---- Model files, each of the product with make_matrix(seed)

static struct file_contents join_contents(struct file_contents a, struct file_contents b) {
    char *data = test_allocate(a.size + b.size + 1);
    memcpy(data, a.data, a.size);
    memcpy(data + a.size, b.data, b.size);
    return (struct file_contents){data, a.size + b.size};
}

/// Encodes a length-prefixed protobuf field whose `id` is below 16.
static struct file_contents encode_field(int id, struct file_contents payload) {
    char header[8] = {(char)(id << 3 | 2)};
    size_t header_size = 1, length = payload.size;
    for (; length >= 0x80; length >>= 7)
        header[header_size++] = (char)(length | 0x80);
    header[header_size++] = (char)length;
    return join_contents((struct file_contents){header, header_size}, payload);
}

static struct file_contents get_matrix_contents(int seed) {
    return (struct file_contents){(char *)make_matrix(seed).data, MATRIX_BYTES};
}

/// `data_fields` are those of the initializer w, which is f32[400, 333].
static struct file_contents encode_onnx_model(struct file_contents data_fields) {
    struct file_contents graph = encode_field(1, LITERAL("\n\1x\n\1w\x12\1y\x22\6MatMul"));
    graph = join_contents(
        graph,
        encode_field(5, join_contents(LITERAL("\x08\x90\3\x08\xcd\2\x10\1\x42\1w"), data_fields)));
    graph = join_contents(
        graph,
        encode_field(11, LITERAL("\n\1x\x12\x0f\n\x0d\x08\1\x12\x09\n\2\x08\2\n\3\x08\x90\3")));
    graph = join_contents(graph, encode_field(12, LITERAL("\n\1y")));
    return join_contents(LITERAL("\x08\x08\x42\2\x10\x0d"), encode_field(7, graph));
}

enum format { ONNX, EXTERNAL_ONNX, SAVED, BUNDLE, FORMAT_COUNT };

struct model {
    const char *directory, *weights_path;
};

static struct model write_model(enum format format, int seed) {
    static const char *const names[] = {"model.onnx", "w.bin", "model.weights", "model.kiln"};
    const char *directory = create_test_directory();
    const char *path = test_format("%s/%s", directory, names[format]);
    kiln_program *p = create_product_program(seed);
    if (format == ONNX) {
        write_file_in(directory, names[format],
                      encode_onnx_model(encode_field(9, get_matrix_contents(seed))));
    } else if (format == EXTERNAL_ONNX) {
        write_file_in(directory, "model.onnx",
                      encode_onnx_model(LITERAL("\x6a\x11\n\x08location\x12\5w.bin\x70\1")));
        write_file_in(directory, names[format], get_matrix_contents(seed));
    } else {
        cr_assert_eq(format == SAVED ? kiln_save(p, test_format("%s/model.json", directory))
                                     : kiln_save_bundle(p, NULL, NULL, path),
                     KILN_OK);
    }
    kiln_program_destroy(p);
    return (struct model){directory, path};
}

static kiln_program *load_model(struct model model) {
    kiln_program *p = kiln_load(model.directory);
    cr_assert(p, "%s", kiln_last_error());
    return p;
}

static void expect_modification_errors(kiln_program *p, struct model model) {
    EXPECT_FAILURE(!kiln_compile(p, NULL), model.weights_path, "has been modified");
    cr_expect_eq(kiln_last_status(), KILN_IO);
    EXPECT_FAILURE(kiln_save(p, test_format("%s/copy.json", model.directory)), "has been modified");
    kiln_program_destroy(p);
}

Test(constants, loading_copies_no_weights_and_compiling_keeps_one_copy) {
    count_allocations();
    for (int format = 0; format < FORMAT_COUNT; format++) {
        struct model model = write_model(format, 1);
        int descriptor_count = count_open_descriptors();
        long initial_bytes = allocations.live_bytes;
        kiln_program *p = load_model(model);
        long loaded_bytes = allocations.live_bytes;
        cr_expect_lt(loaded_bytes - initial_bytes, MATRIX_BYTES / 4);
        kiln_executable *executable = kiln_compile(p, NULL);
        cr_expect_lt(allocations.live_bytes - loaded_bytes, 2L * MATRIX_BYTES);
        kiln_program_destroy(p);
        cr_expect_eq(count_open_descriptors(), descriptor_count);
        cr_assert(!truncate(model.weights_path, 0));
        cr_expect(computes_product(executable, 1));
        kiln_executable_destroy(executable);
    }
}

Test(constants, a_loaded_file_may_be_deleted_moved_or_renamed_over) {
    for (int format = 0; format < FORMAT_COUNT; format++) {
        struct model deleted = write_model(format, 1), moved = write_model(format, 2),
                     replaced = write_model(format, 3);
        kiln_program *programs[] = {load_model(deleted), load_model(moved), load_model(replaced)};
        cr_assert(!unlink(deleted.weights_path) &&
                  !rename(moved.weights_path, replaced.weights_path));
        for (int i = 0; i < 3; i++)
            expect_product(programs[i], 1 + i);
    }
}

Test(constants, a_change_that_keeps_the_contents_is_no_error) {
    for (int format = 0; format < FORMAT_COUNT; format++) {
        struct model model = write_model(format, 1);
        struct file_contents contents = read_file(model.weights_path);
        const char *path = model.weights_path, *other_path = test_format("%s.other", path);
        kiln_program *p = load_model(model), *q = load_model(model);
        cr_assert(!rename(path, other_path) && !rename(other_path, path));
        expect_product(p, 1);
        write_file(path, contents.data, contents.size);
        expect_product(q, 1);
    }
}

Test(constants, a_second_value_attribute_is_an_error) {
    struct model model = write_model(SAVED, 1);
    const char *path = test_format("%s/model.json", model.directory);
    const char *text = replace_first(
        read_file(path).data, "\"attributes\": {",
        "\"attributes\": {\"value\": {\"dtype\": \"f32\", \"shape\": [], \"data\": [1]}, ");
    write_file(path, text, strlen(text));
    EXPECT_FAILURE(!kiln_load(path), "attribute value is given twice");
}

Test(constants, truncating_a_loaded_file_is_an_error) {
    for (int format = 0; format < FORMAT_COUNT; format++) {
        struct model model = write_model(format, 1);
        kiln_program *p = load_model(model);
        cr_assert(!truncate(model.weights_path, 1000));
        expect_modification_errors(p, model);
    }
}

Test(constants, overwriting_a_loaded_file_is_an_error_even_if_its_time_is_restored) {
    for (int format = 0; format < FORMAT_COUNT; format++) {
        struct file_contents other = read_file(write_model(format, 2).weights_path);
        struct model model = write_model(format, 1);
        struct stat status;
        cr_assert(!stat(model.weights_path, &status));
        kiln_program *p = load_model(model);
        cr_assert(!chmod(model.weights_path, 0600));
        write_file(model.weights_path, other.data, other.size);
        cr_assert(!utimensat(AT_FDCWD, model.weights_path,
                             (struct timespec[]){status.st_atim, status.st_mtim}, 0));
        expect_modification_errors(p, model);
    }
}

Test(constants, a_program_is_saved_over_the_file_that_it_was_loaded_from) {
    struct model saved = write_model(SAVED, 1), bundle = write_model(BUNDLE, 2);
    kiln_program *p = load_model(saved), *q = load_model(bundle);
    add_output(p, add_tensor_constant(p, make_matrix(5))); // The weights file is then replaced.
    for (int i = 0; i < 2; i++)
        cr_assert(!kiln_save(p, test_format("%s/model.json", saved.directory)) &&
                      !kiln_save_bundle(q, NULL, NULL, bundle.weights_path),
                  "%s", kiln_last_error());
    expect_product(p, 1);
    expect_product(q, 2);
    expect_product(load_model(saved), 1);
    expect_product(load_model(bundle), 2);
}

Test(constants, bytes_in_memory_are_not_needed_after_loading) {
    struct file_contents file = read_file(write_model(ONNX, 1).weights_path);
    kiln_program *p = kiln_load_from_memory(file.data, file.size, NULL, 0);
    EXPECT_FAILURE(!kiln_load_from_memory(file.data, file.size / 2, NULL, 0), "cut short");
    memset(file.data, 0xff, file.size);
    expect_product(p, 1);

    struct file_contents graph = read_file(
                             test_format("%s/model.onnx", write_model(EXTERNAL_ONNX, 2).directory)),
                         weights = get_matrix_contents(2);
    p = kiln_load_from_memory(graph.data, graph.size, weights.data, weights.size);
    memset(weights.data, 0xff, weights.size);
    expect_product(p, 2);
}

Test(constants, are_read_when_a_caller_asks_for_their_data) {
    struct model model = write_model(SAVED, 1);
    kiln_program *p = load_model(model), *stale = load_model(model);
    const kiln_instruction *constant = kiln_instruction_at(p, 0);
    cr_assert(!truncate(model.weights_path, 0));
    cr_expect_null(tensor_find_difference(*constant->attributes[0].as.tensor, make_matrix(1), 0));
    expect_product(p, 1);
    constant = kiln_instruction_at(stale, 0);
    cr_expect_null(constant->attributes[0].as.tensor->data);
    EXPECT_FAILURE(!kiln_var_constant(stale, constant->results[0], &(kiln_tensor){0}),
                   "has been modified");
    kiln_program_destroy(stale);
}

Test(constants, an_included_model_outlives_its_program) {
    kiln_program *source = load_model(write_model(ONNX, 1)), *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(2, MATRIX_ROWS)), y = KILN_NO_VAR;
    kiln_include(p, source, &x, &y);
    kiln_output(p, "y", y);
    kiln_program_destroy(source);
    expect_product(p, 1);
}

Test(constants, a_parameter_is_recombined_with_a_constant_whose_file_has_changed) {
    struct model model = write_model(SAVED, 1);
    kiln_program *p = create_test_program();
    kiln_tensor zeros = tensor_zeros(KILN_F32, KILN_SHAPE(MATRIX_ROWS, MATRIX_COLUMNS)),
                ones = F32(zeros.shape, 1);
    add_matrix_product(p,
                       kiln_multiply(p, add_tensor_constant(p, make_matrix(3)),
                                     kiln_parameter(p, "mask", KILN_F32, zeros.shape, zeros.data)));
    cr_assert(!kiln_save(p, test_format("%s/model.json", model.directory)));
    kiln_program *loaded = load_model(model);
    kiln_executable *executable = kiln_compile(loaded, NULL);
    kiln_program_destroy(loaded);
    cr_assert(!truncate(model.weights_path, 0) && !kiln_set_parameter(executable, "mask", &ones));
    cr_expect(computes_product(executable, 3));
    kiln_executable_destroy(executable);
}

Test(constants, an_executable_with_static_inputs_does_not_depend_on_its_file) {
    struct model model = write_model(SAVED, 1);
    kiln_tensor axis = TENSOR(KILN_I64, KILN_SHAPE(1), 1);
    kiln_program *p = create_test_program();
    kiln_var matrix = add_tensor_constant(p, F32(KILN_SHAPE(MATRIX_ROWS, MATRIX_COLUMNS), 2));
    kiln_dims axes = kiln_dims_of(p, kiln_input(p, "axis", KILN_I64, axis.shape));
    kiln_output(p, "y", kiln_reduce_sum(p, matrix, axes, false));
    cr_assert(!kiln_save(p, test_format("%s/model.json", model.directory)));
    kiln_program *loaded = load_model(model);
    kiln_executable *executable = kiln_compile(loaded, NULL);
    kiln_program_destroy(loaded);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(!truncate(model.weights_path, 0) && !kiln_bind_input(context, "axis", &axis) &&
                  !kiln_run(context),
              "%s", kiln_last_error());
    cr_expect_null(tensor_find_difference(copy_context_output(context, "y"),
                                          F32(KILN_SHAPE(MATRIX_ROWS), 2 * MATRIX_COLUMNS), 0));
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

Test(constants, many_loaded_programs_do_not_exhaust_descriptors) {
    enum { DESCRIPTOR_LIMIT = 128 };
    struct model model = write_model(ONNX, 1);
    cr_assert(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT}));
    kiln_program *programs[DESCRIPTOR_LIMIT];
    for (int i = 0; i < DESCRIPTOR_LIMIT; i++)
        programs[i] = load_model(model);
    for (int i = 0; i < DESCRIPTOR_LIMIT - 1; i++)
        kiln_program_destroy(programs[i]);
    expect_product(programs[DESCRIPTOR_LIMIT - 1], 1);
}

Test(constants, any_allocation_may_fail) {
    for (int format = 0; format < FORMAT_COUNT; format++) {
        struct model model = write_model(format, 1);
        expect_product(load_model(model), 1); // Creates the thread pool, which is never freed.
        int descriptor_count = count_open_descriptors();
        count_allocations();
        for (long failing_index = 0; allocations.failure_countdown < 0; failing_index++) {
            allocations.failure_countdown = failing_index;
            kiln_program *p =
                format == BUNDLE ? kiln_map_bundle(model.weights_path) : kiln_load(model.directory);
            kiln_executable *executable = kiln_compile(p, NULL);
            cr_assert(executable || kiln_last_status() == KILN_NO_MEMORY, "%s", kiln_last_error());
            kiln_program_destroy(p);
            kiln_executable_destroy(executable);
            cr_assert_eq(allocations.allocated_count, allocations.released_count, "%ld %ld %ld %s",
                         (long)allocations.allocated_count, (long)allocations.released_count,
                         (long)allocations.live_bytes, kiln_last_error());
        }
        kiln_set_allocator(NULL);
        cr_expect_eq(count_open_descriptors(), descriptor_count);
    }
}

Test(constants, do_not_reach_the_kernel_cache) {
    const char *cache = use_new_cache();
    expect_product(load_model(write_model(ONNX, 1)), 1);
    int entry_count = count_directory_entries(cache, NULL);
    setenv("KILN_COMPILER", "/nonexistent", true); // Other weights must need no other entry.
    expect_product(load_model(write_model(ONNX, 2)), 2);
    kiln_cache_info info;
    cr_assert(!kiln_cache_describe(&info));
    kiln_free(info.folder);
    cr_expect(entry_count > 0 && info.bytes < MATRIX_BYTES / 4);
}

// ---- Lent memory

static void count_release(void *release_count) {
    ++*(int *)release_count;
}

Test(constants, lent_memory_is_released_when_packing_no_longer_needs_it) {
    int release_count = 0;
    kiln_tensor matrix = make_matrix(1);
    kiln_program *p = kiln_program_create();
    add_matrix_product(p, kiln_lend_constant(p, KILN_F32, matrix.shape, matrix.data, count_release,
                                             &release_count));
    kiln_executable *executable = kiln_compile(p, NULL);
    cr_expect_eq(release_count, 0);
    kiln_program_destroy(p);
    cr_expect_eq(release_count, 1);
    memset((void *)matrix.data, 0xff, MATRIX_BYTES);
    cr_expect(computes_product(executable, 1));
    kiln_executable_destroy(executable);
    cr_expect_eq(release_count, 1);
}

Test(constants, an_executable_reads_a_lent_table_in_place) {
    int release_count = 0;
    kiln_tensor matrix = make_matrix(1), row = TENSOR(KILN_I64, KILN_SHAPE(1), 7);
    float *table = memcpy(aligned_alloc(64, MATRIX_BYTES), matrix.data, MATRIX_BYTES);
    count_allocations();
    kiln_program *p = kiln_program_create();
    kiln_var constant =
        kiln_lend_constant(p, KILN_F32, matrix.shape, table, count_release, &release_count);
    kiln_output(p, "y", kiln_gather(p, constant, kiln_input(p, "row", KILN_I64, row.shape), 0));
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_program_destroy(p);
    cr_expect(release_count == 0 && allocations.live_bytes < MATRIX_BYTES);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(!kiln_bind_input(context, "row", &row) && !kiln_run(context));
    cr_expect_null(tensor_find_difference(
        copy_context_output(context, "y"),
        (kiln_tensor){KILN_F32, KILN_SHAPE(1, MATRIX_COLUMNS), table + 7L * MATRIX_COLUMNS}, 0));
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    cr_expect_eq(release_count, 1);
    free(table);
}

Test(constants, lent_memory_is_released_once_if_it_is_copied_or_the_call_fails) {
    kiln_tensor matrix = make_matrix(1);
    const kiln_tensor cases[] = {{KILN_F32, KILN_SHAPE(3), matrix.data},
                                 {KILN_F32, KILN_SHAPE(20000), (const char *)matrix.data + 1},
                                 {KILN_F32, KILN_SHAPE(-1), matrix.data},
                                 {KILN_F32, matrix.shape, NULL},
                                 matrix};
    count_allocations();
    for (int i = 0; i < 5; i++) {
        allocations.failure_countdown = -1;
        for (long failing_index = 0; allocations.failure_countdown < 0; failing_index++) {
            int release_count = 0;
            allocations.failure_countdown = failing_index;
            kiln_program *p = kiln_program_create();
            kiln_lend_constant(p, KILN_F32, cases[i].shape, cases[i].data, count_release,
                               &release_count);
            cr_assert(i == 4 || release_count == 1);
            kiln_program_destroy(p);
            cr_assert(release_count == 1 && allocations.live_bytes == 0);
        }
    }
}

// ---- Tied weights

static void expect_tied_weights_are_stored_once(bool is_transposed) {
    kiln_tensor matrix = make_matrix(1),
                rows = TENSOR(KILN_I64, KILN_SHAPE(5), 0, 399, 64, 31, 200);
    int64_t column_count = is_transposed ? MATRIX_ROWS : MATRIX_COLUMNS;
    kiln_tensor x = F32(KILN_SHAPE(1, MATRIX_ROWS + MATRIX_COLUMNS - column_count), 1, -1, 2);
    kiln_program *p = create_test_program();
    kiln_var table = add_tensor_constant(p, matrix);
    add_output(p, kiln_gather(p, table, add_input_like(p, rows), 0));
    add_output(p, kiln_matmul(p, add_input_like(p, x), table, false, is_transposed, 1));
    kiln_tensor expected[] = {tensor_zeros(KILN_F32, KILN_SHAPE(5, MATRIX_COLUMNS)),
                              tensor_zeros(KILN_F32, KILN_SHAPE(1, column_count))};
    for (int64_t i = 0; i < tensor_count_elements(expected[0]); i++)
        tensor_set(
            expected[0], i,
            tensor_get(matrix, (int64_t)tensor_get(rows, i / MATRIX_COLUMNS) * MATRIX_COLUMNS +
                                   i % MATRIX_COLUMNS));
    for (int64_t i = 0; i < tensor_count_elements(matrix); i++) {
        int64_t index[] = {i / MATRIX_COLUMNS, i % MATRIX_COLUMNS};
        ((float *)expected[1].data)[index[!is_transposed]] +=
            (float)(tensor_get(matrix, i) * tensor_get(x, index[is_transposed]));
    }
    expect_outputs(p, TENSORS(rows, x), expected, 0);
    kiln_executable *executable = kiln_compile(p, NULL);
    cr_expect_lt(kiln_executable_describe(executable).weight_bytes, 3L * MATRIX_BYTES / 2);
    kiln_executable_destroy(executable);
}

Test(constants, tied_weights_are_stored_once) {
    expect_tied_weights_are_stored_once(true);
    expect_tied_weights_are_stored_once(false);
}
