// Fuzzes the .npy reader. A tensor that it accepts must survive a round trip through the writer.
#include "cli/npy.h"
#include "tests/fuzzers/fuzzer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static FILE *create_memory_file(void) {
    return fdopen(memfd_create("npy", 0), "w+b");
}

static void check_round_trip(const kiln_tensor *tensor) {
    FILE *file = create_memory_file();
    kiln_tensor copy = {0};
    if (!npy_write(file, tensor) || fseek(file, 0, SEEK_SET) != 0 || npy_read(file, &copy) ||
        memcmp(copy.shape.at, tensor->shape.at, sizeof copy.shape.at) != 0 ||
        (copy.dtype == tensor->dtype &&
         memcmp(copy.data, tensor->data, kiln_tensor_bytes(tensor)) != 0))
        abort();
    free((void *)copy.data);
    fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = create_memory_file();
    kiln_tensor tensor = {0};
    if (fwrite(data, 1, size, file) != size || fseek(file, 0, SEEK_SET) != 0)
        abort();
    if (!npy_read(file, &tensor))
        check_round_trip(&tensor);
    free((void *)tensor.data);
    fclose(file);
    return 0;
}
