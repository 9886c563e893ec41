// SavedModels that TensorFlow wrote, with its outputs, and copies with damaged files.
#include "frontend/importers/common/protobuf.h"
#include "tests/support/models.h"

#include <isa-l/crc.h>
#include <snappy-c.h>
#include <string.h>
#include <unistd.h>

#define INDEX "variables/variables.index"
#define SHARD "variables/variables.data-00000-of-00001"
#define LFS_POINTER LITERAL("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 390\n")

static const char *get_fixture_path(const char *name) {
    return get_source_path(test_format("tests/frontend/saved_model/%s", name));
}

static struct file_contents read_fixture_file(const char *fixture, const char *name) {
    return read_file(test_format("%s/%s", get_fixture_path(fixture), name));
}

/// Copies a fixture to `destination`, which must not exist, and returns that.
static const char *copy_fixture_to(const char *name, const char *destination) {
    cr_assert_eq(SPAWN("/bin/cp", "-r", get_fixture_path(name), destination).status, 0);
    return destination;
}

static const char *copy_fixture(const char *name) {
    return copy_fixture_to(name, test_format("%s/model", create_test_directory()));
}

static kiln_program *load_signature(const char *fixture, const char *signature) {
    return kiln_load_with_options(get_fixture_path(fixture),
                                  &(kiln_load_options){.signature = signature});
}

/// Expects `names` to be the inputs, an arrow and the outputs. Destroys `p`.
static void expect_port_names(kiln_program *p, const char *names) {
    cr_assert(p, "%s", kiln_last_error());
    const char *actual = "";
    for (int i = 0; i < kiln_input_count(p); i++)
        actual = test_format("%s%s ", actual, kiln_input_at(p, i).name);
    actual = test_format("%s->", actual);
    for (int i = 0; i < kiln_output_count(p); i++)
        actual = test_format("%s %s", actual, kiln_output_at(p, i).name);
    cr_expect_str_eq(actual, names);
    kiln_program_destroy(p);
}

Test(saved_model, results_match_tensorflow) {
    expect_all_stored_results("tests/frontend/saved_model/*_*");
}

// ---- Signatures and load options

Test(saved_model, ports_have_the_names_of_the_signature) {
    expect_port_names(kiln_load(get_fixture_path("estimator_style/saved_model.pb")),
                      "scale x -> logits");
    expect_port_names(kiln_load(get_fixture_path("set_intersection")),
                      "-> output_0.indices output_0.values output_0.dense_shape");
    expect_port_names(kiln_load(get_fixture_path("ragged_output")), "x -> rows.0 rows.1");
    expect_port_names(load_signature("several_signatures", "negate"), "x -> negated");
    expect_port_names(load_signature("refused/modified_reference_variables", "sparse"),
                      "x.indices x.values x.dense_shape unlisted -> y");
}

Test(saved_model, missing_signature_error_lists_the_signatures) {
    EXPECT_FAILURE(!load_signature("refused/no_default_signature", NULL), "\"serving_default\"",
                   "one of \"cosine\", \"sine\"");
    EXPECT_FAILURE(!load_signature("simple_save", "predict"), "no signature \"predict\"",
                   "one of \"serving_default\"");
    EXPECT_FAILURE(!load_signature("../tensorflow/products", "predict"),
                   "only a TensorFlow SavedModel has signatures");
}

Test(saved_model, only_signature_is_the_default) {
    struct file_contents graph = read_fixture_file("ragged_output", "saved_model.pb");
    expect_port_names(load_contents(PATCH_CONTENTS(graph, "serving_default", "another_default")),
                      "x -> rows.0 rows.1");
}

Test(saved_model, ambiguous_meta_graphs_are_listed) {
    struct file_contents graph = read_fixture_file("estimator_style", "saved_model.pb");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(graph, "\x22\x05serve", "\x22\x05other")),
                   "the tags {\"train\"}, {\"other\"}");
}

Test(saved_model, highest_version_is_loaded) {
    const char *directory = create_test_directory();
    copy_fixture_to("ragged_output", test_format("%s/9", directory));
    copy_fixture_to("estimator_style", test_format("%s/10", directory));
    expect_port_names(kiln_load(directory), "scale x -> logits");
}

static kiln_program *load_output(const char *fixture, const char *signature, const char *output) {
    return kiln_load_with_options(
        get_fixture_path(fixture),
        &(kiln_load_options){.outputs = &output, .output_count = 1, .signature = signature});
}

Test(saved_model, outputs_can_be_chosen) {
    expect_port_names(load_output("resource_variables", NULL, "gathered"), "ids -> gathered");
    expect_port_names(load_output("several_signatures", "add_count", "scaled"), "x -> scaled");
    expect_port_names(load_output("simple_save", NULL, "matmul:0"), "x -> matmul:0");
    const char *names[] = {
        "sequential/conv2d/Relu",
        "StatefulPartitionedCall_1/StatefulPartitionedCall/sequential/conv2d/Relu"};
    for (int i = 0; i < 2; i++)
        expect_port_names(load_output("keras_export", NULL, names[i]),
                          test_format("image -> %s", names[i]));
    EXPECT_FAILURE(!load_output("simple_save", NULL, "z"), "no value \"z\"", "\"bias\", \"row\"");
}

Test(saved_model, input_shapes_take_the_names_of_the_signature) {
    kiln_input_shape shape = {"x", KILN_SHAPE(7, 4)};
    kiln_program *p =
        kiln_load_with_options(get_fixture_path("simple_save"), &(kiln_load_options){&shape, 1});
    cr_assert(p, "%s", kiln_last_error());
    cr_expect_eq(kiln_var_shape(p, kiln_output_at(p, 2).value).at[0], 7);
    kiln_program_destroy(p);
}

Test(saved_model, declarations_need_only_the_graph_file) {
    struct file_contents graph = read_fixture_file("keras_export", "saved_model.pb");
    kiln_model_info *info = kiln_read_model_info(
        NULL, &(kiln_load_options){.graph = graph.data, .graph_size = graph.size});
    cr_assert(info && info->input_count == 1 && info->output_count == 1, "%s", kiln_last_error());
    cr_expect_str_eq(info->inputs[0].name, "image");
    cr_expect_str_eq(info->outputs[0].element_type, "f32");
    cr_expect(info->outputs[0].shape.at[0] == KILN_UNKNOWN && info->outputs[0].shape.at[1] == 3);
    kiln_model_info_destroy(info);
    EXPECT_FAILURE(!load_contents(graph), "variables are in other files");
}

// ---- State

Test(saved_model, outputs_that_depend_on_state_are_rejected) {
    EXPECT_FAILURE(!load_signature("several_signatures", "add_count") &&
                       kiln_last_status() == KILN_UNSUPPORTED,
                   "\"AssignAddVariableOp\"", "signature modifies the variable \"call_count\"");
    EXPECT_FAILURE(!load_signature("several_signatures", "count_in_loop"),
                   "while/AssignAddVariableOp", "\"call_count\"");
    EXPECT_FAILURE(!load_signature("several_signatures", "look_up"), "\"hash_table\"",
                   "lookup table");
    EXPECT_FAILURE(!load_signature("refused/modified_reference_variables", NULL),
                   "signature modifies the variable \"total\"",
                   "init op modifies the variable \"offset\"",
                   "\"local\", which the model neither restores");
}

// ---- Damaged files

/// Loads set_intersection with `contents` in place of its file `name`.
static kiln_program *load_with_file(const char *name, struct file_contents contents) {
    const char *directory = copy_fixture("set_intersection");
    write_file_in(directory, name, contents);
    return kiln_load(directory);
}

Test(saved_model, missing_files_are_named) {
    const char *directory = copy_fixture("set_intersection");
    unlink(test_format("%s/" SHARD, directory));
    EXPECT_FAILURE(!kiln_load(directory) && kiln_last_status() == KILN_IO, SHARD, "No such file");
    unlink(test_format("%s/" INDEX, directory));
    EXPECT_FAILURE(!kiln_load(directory), INDEX, "No such file");
    kiln_check_report *report = kiln_check(directory);
    cr_assert(report && report->problem_count == 1 && report->output_count == 3);
    kiln_check_report_destroy(report);
}

Test(saved_model, truncated_files_and_lfs_pointers_are_named) {
    const char *names[] = {"saved_model.pb", INDEX, SHARD};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct file_contents file = {read_fixture_file("set_intersection", names[i]).data, 60};
        EXPECT_FAILURE(!load_with_file(names[i], file), names[i], "cut short");
        EXPECT_FAILURE(!load_with_file(names[i], LFS_POINTER), names[i], "Git LFS pointer");
    }
}

Test(saved_model, corrupt_and_foreign_files_are_named) {
    struct file_contents index = read_fixture_file("set_intersection", INDEX);
    index.data[20] ^= 1;
    EXPECT_FAILURE(!load_with_file(INDEX, index), INDEX, "does not match its checksum");
    EXPECT_FAILURE(!load_with_file(SHARD, read_fixture_file("keras_export", SHARD)), SHARD,
                   "does not match its checksum", "another model's");
    EXPECT_FAILURE(!load_with_file(INDEX, read_fixture_file("simple_save", INDEX)),
                   "has no entry for", "another model's");
}

Test(saved_model, corrupt_object_graph_is_named) {
    const char *directory = copy_fixture("keras_saved_by_tensorflow");
    write_file_in(directory, SHARD,
                  PATCH_CONTENTS(read_fixture_file("keras_saved_by_tensorflow", SHARD), "_kernel",
                                 "_kernal"));
    EXPECT_FAILURE(!kiln_load(directory), "OBJECT_GRAPH", "does not match its checksum");
}

Test(saved_model, corrupted_graphs_load_or_fail_cleanly) {
    expect_corruption_is_handled("tests/frontend/saved_model/s[ei]*/saved_model.pb");
}

// ---- Rewritten indexes, which have valid checksums

enum { UNCOMPRESSED, SNAPPY, FOOTER_BYTES = 48, TRAILER_BYTES = 5, MAGIC_BYTES = 8 };

/// Returns the only data block of the index of set_intersection.
static struct file_contents read_data_block(void) {
    struct file_contents index = read_fixture_file("set_intersection", INDEX);
    size_t offset = index.size - FOOTER_BYTES;
    index.size =
        protobuf_read_varint((struct bytes){index.data, index.size}, &offset) - TRAILER_BYTES;
    return index;
}

static void append_block(struct file_contents *file, struct file_contents block, char compression) {
    char *start = memcpy(file->data + file->size, block.data, block.size);
    start[block.size] = compression;
    uint32_t checksum = ~crc32_iscsi((unsigned char *)start, (int)block.size + 1, UINT32_MAX);
    checksum = (checksum >> 15 | checksum << 17) + 0xa282ead8;
    memcpy(start + block.size + 1, &checksum, sizeof checksum);
    file->size += block.size + TRAILER_BYTES;
}

#define TWO_BYTE_VARINT(value) (char)((value) | 0x80), (char)((value) >> 7)

static kiln_program *load_with_data_block(struct file_contents block, char compression) {
    struct file_contents index = {test_allocate(block.size + 256)};
    append_block(&index, block, compression);
    // One record, with an empty key and the data block's handle, and no restart offsets.
    char index_block[] = {0, 0, 3, 0, TWO_BYTE_VARINT(block.size), 0, 0, 0, 0};
    char footer[FOOTER_BYTES] = {0, 0, TWO_BYTE_VARINT(index.size), sizeof index_block};
    append_block(&index, (struct file_contents){index_block, sizeof index_block}, UNCOMPRESSED);
    struct file_contents original = read_fixture_file("set_intersection", INDEX);
    memcpy(footer + FOOTER_BYTES - MAGIC_BYTES, original.data + original.size - MAGIC_BYTES,
           MAGIC_BYTES);
    memcpy(index.data + index.size, footer, sizeof footer);
    index.size += sizeof footer;
    return load_with_file(INDEX, index);
}

Test(saved_model, snappy_blocks_are_read) {
    struct file_contents block = read_data_block();
    size_t capacity = snappy_max_compressed_length(block.size);
    struct file_contents compressed = {test_allocate(capacity), capacity};
    cr_assert_eq(snappy_compress(block.data, block.size, compressed.data, &compressed.size),
                 SNAPPY_OK);
    expect_stored_results(load_with_data_block(compressed, SNAPPY),
                          get_fixture_path("set_intersection"));
    compressed.size--;
    EXPECT_FAILURE(!load_with_data_block(compressed, SNAPPY), "not valid Snappy data");
    EXPECT_FAILURE(!load_with_data_block(block, SNAPPY + 1), "compression type 2");
}

Test(saved_model, entries_are_compared_with_the_graph) {
    struct file_contents block = read_data_block();
    // An entry starts with its type, here i32 and then f32, and its shape.
    EXPECT_FAILURE(!load_with_data_block(
                       PATCH_CONTENTS(block, "\x08\x03\x12\x08", "\x08\x01\x12\x08"), UNCOMPRESSED),
                   "is i32[3, 3], but is f32[3, 3]", "another model's");
    // The header has a shard count of 1, whose tag becomes that of the endianness.
    EXPECT_FAILURE(
        !load_with_data_block(PATCH_CONTENTS(block, "\x08\x01\x1a", "\x10\x01\x1a"), UNCOMPRESSED),
        "big-endian");
}
