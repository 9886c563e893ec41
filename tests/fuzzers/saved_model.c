// Fuzzes the SavedModel reader. An input is saved_model.pb, variables.index and then each shard,
// with SEPARATOR between them. Checksums always match, so that mutations reach the code after them.
#include "base/blob.h"
#include "tests/fuzzers/fuzzer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SEPARATOR "--variables--"

enum { GRAPH_FILE, INDEX_FILE, FIRST_SHARD, MAX_FILES = 8 };

static char directory[] = "/tmp/kiln-fuzz-XXXXXX";

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*): the linker's --wrap requires these names.
bool __real_crc32c_matches(struct blob_range range, uint32_t stored);
bool __wrap_crc32c_matches(struct blob_range range, uint32_t stored);

bool __wrap_crc32c_matches(struct blob_range range, uint32_t stored) {
    __real_crc32c_matches(range, stored);
    return true;
}
// NOLINTEND(*-reserved-identifier, cert-dcl*)

/// Returns the number of files in the input.
static int split_files(const uint8_t *data, size_t size, struct bytes files[MAX_FILES]) {
    for (int count = 1;; count++) {
        const uint8_t *separator = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
        files[count - 1] = (struct bytes){data, separator ? (size_t)(separator - data) : size};
        if (!separator || count == MAX_FILES)
            return count;
        size -= files[count - 1].size + strlen(SEPARATOR);
        data = separator + strlen(SEPARATOR);
    }
}

/// Returns a path in a static buffer.
static const char *get_file_path(int index, int file_count) {
    static char path[256];
    if (index < FIRST_SHARD)
        snprintf(path, sizeof path, "%s/%s", directory,
                 index == GRAPH_FILE ? "saved_model.pb" : "variables/variables.index");
    else
        snprintf(path, sizeof path, "%s/variables/variables.data-%05d-of-%05d", directory,
                 index - FIRST_SHARD, file_count - FIRST_SHARD);
    return path;
}

static char variables_directory[sizeof directory + sizeof "/variables"];

static void remove_directories(void) {
    rmdir(variables_directory);
    rmdir(directory);
}

static void create_directories(void) {
    if (!mkdtemp(directory))
        abort();
    snprintf(variables_directory, sizeof variables_directory, "%s/variables", directory);
    if (mkdir(variables_directory, S_IRWXU) != 0 || atexit(remove_directories) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!*variables_directory)
        create_directories();
    struct bytes files[MAX_FILES];
    int file_count = split_files(data, size, files);
    for (int i = 0; i < file_count; i++) {
        FILE *file = fopen(get_file_path(i, file_count), "wb");
        if (!file || fwrite(files[i].data, 1, files[i].size, file) != files[i].size || fclose(file))
            abort();
    }
    plan_and_destroy(kiln_load(directory));
    for (int i = 0; i < file_count; i++)
        unlink(get_file_path(i, file_count));
    return 0;
}

/// Mutates the graph or the index. The index keeps its size, on which its offsets depend.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    if (size >= capacity)
        return LLVMFuzzerMutate(data, capacity, capacity);
    struct bytes files[MAX_FILES];
    if (split_files(data, size, files) > INDEX_FILE && files[INDEX_FILE].size &&
        draw_random_below(&seed, 2)) {
        LLVMFuzzerMutate((uint8_t *)files[INDEX_FILE].data, files[INDEX_FILE].size,
                         files[INDEX_FILE].size);
        return size;
    }
    return mutate_graph(data, files[GRAPH_FILE].size, size, capacity, &seed);
}
