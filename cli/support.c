// Errors, memory and output for the commands.
#include "cli/cli.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void exit_with_error(enum exit_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("kiln: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs(status == EXIT_USAGE ? "\nTry 'kiln --help'.\n" : "\n", stderr);
    va_end(arguments);
    fflush(stdout);
    output_files_discard();
    _exit(status);
}

void check_status(kiln_status status) {
    if (status != KILN_OK)
        exit_with_error(EXIT_FAILED, "%s", kiln_last_error());
}

void *check_not_null(void *pointer) {
    if (!pointer)
        exit_with_error(EXIT_FAILED, "%s", kiln_last_error());
    return pointer;
}

void *allocate_permanent(size_t size) {
    // The blocks stay linked, so that leak checkers see them as reachable.
    static struct block {
        struct block *next;
        alignas(64) char bytes[];
    } *blocks;
    struct block *block =
        size > PTRDIFF_MAX ? NULL : memalign(alignof(struct block), sizeof *block + size);
    if (!block)
        exit_with_error(EXIT_FAILED, "out of memory: could not allocate %zu bytes", size);
    block->next = blocks;
    blocks = block;
    return memset(block->bytes, 0, size);
}

char *format_permanent(const char *format, ...) {
    va_list arguments, arguments_copy;
    va_start(arguments, format);
    va_copy(arguments_copy, arguments);
    size_t size = vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = allocate_permanent(size);
    vsnprintf(text, size, format, arguments_copy);
    va_end(arguments_copy);
    va_end(arguments);
    return text;
}

const char *make_printable(const char *text) {
    char *escaped = check_not_null(kiln_printable(text)), *copy = format_permanent("%s", escaped);
    kiln_free(escaped);
    return copy;
}

const char *format_shape(kiln_dims shape) {
    const char *text = "";
    for (int axis = 0; axis < shape.count; axis++)
        text = format_permanent("%s%s%" PRId64, text, axis ? ", " : "", shape.at[axis]);
    return text;
}

cJSON *shape_to_json(kiln_dims shape) {
    cJSON *list = cJSON_CreateArray();
    for (int axis = 0; axis < shape.count; axis++)
        cJSON_AddItemToArray(list, cJSON_CreateRaw(format_permanent("%" PRId64, shape.at[axis])));
    return list;
}

void write_json(FILE *file, cJSON *object) {
    char *text = cJSON_PrintUnformatted(object);
    if (!text)
        exit_with_error(EXIT_FAILED, "out of memory: could not format the JSON output");
    fprintf(file, "%s\n", make_printable(text)); // cJSON lets bytes that are not UTF-8 through.
    cJSON_free(text);
    cJSON_Delete(object);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort_doubles(double *numbers, int count) {
    qsort(numbers, count, sizeof *numbers, compare_doubles);
}
