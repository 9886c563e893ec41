// .npy files in each of the forms that NumPy writes.
#include "cli/npy.h"
#include "tests/support/system.h"

#include <string.h>

static const char *write_npy_file(int version, const char *header, const void *data, size_t size) {
    const char *path = test_format("%s/a.npy", create_test_directory());
    uint32_t length = strlen(header);
    FILE *file = fopen(path, "wb");
    cr_assert(file);
    fprintf(file, "\x93NUMPY%c%c", version, 0);
    fwrite(&length, version == 1 ? 2 : 4, 1, file);
    fputs(header, file);
    fwrite(data, 1, size, file);
    fclose(file);
    return path;
}

static const char *get_read_error(const char *path) {
    kiln_tensor tensor;
    FILE *file = fopen(path, "rb");
    cr_assert(file);
    const char *error = npy_read(file, &tensor);
    fclose(file);
    return error ? error : "";
}

Test(npy, fortran_order_big_endian_and_version_2) {
    const char *path =
        write_npy_file(2, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n",
                       "\0\1\0\4\0\2\0\5\0\3\1\0", 12);
    cr_expect_null(tensor_find_difference(
        tensor_from_file(path), TENSOR(KILN_I16, KILN_SHAPE(2, 3), 1, 2, 3, 4, 5, 256), 0));
}

Test(npy, a_scalar) {
    const char *path =
        write_npy_file(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (), }\n", "\1", 1);
    cr_expect_null(
        tensor_find_difference(tensor_from_file(path), TENSOR(KILN_BOOL, KILN_SCALAR, 1), 0));
}

Test(npy, header_and_size_errors_are_reported) {
    cr_expect(strstr(get_read_error(write_npy_file(1, "{'descr': '<c8', 'shape': (1,)}", "", 0)),
                     "float64: descr is '<c8'"));
    cr_expect(
        strstr(get_read_error(write_npy_file(1, "{'descr': '<f4', 'shape': (3,)}", "12345678", 8)),
               "truncated"));
    cr_expect(strstr(get_read_error(write_npy_file(
                         1, "{'descr': '<f4', 'shape': (99999999999, 99999999999)}", "", 0)),
                     "truncated"));
    cr_expect(strstr(get_read_error(write_npy_file(1, "{'descr': '<f4', 'shape': (3,", "", 0)),
                     "malformed"));
}

Test(npy, other_file_types_are_identified) {
    const char *cases[][2] = {{"", "empty"},
                              {"\x93NUM", "truncated"},
                              {"version https://git-lfs", "Git LFS"},
                              {"PK\3\4 and so on", ".npz"}};
    const char *directory = create_test_directory(), *path = test_format("%s/a.npy", directory);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_file(path, cases[i][0], strlen(cases[i][0]));
        cr_expect(strstr(get_read_error(path), cases[i][1]), "%s", get_read_error(path));
    }
    cr_expect(strstr(get_read_error(directory), "directory"));
}
