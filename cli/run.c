// kiln run
#include "cli/cli.h"
#include "cli/npy.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

struct result {
    const char *name;
    kiln_tensor tensor;
    const char *path;
};

static void create_directories(const char *path) {
    char *copy = format_permanent("%s/", path);
    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(copy, 0777) != 0 && errno != EEXIST)
            exit_with_error(EXIT_FAILED, "cannot create the directory \"%s\": %s",
                            make_printable(copy), strerror(errno));
        *slash = '/';
    }
}

/// Returns a path in `directory` for output `index`, distinct from those of earlier outputs. The
/// output's name is sanitised, since it can contain any character.
static const char *make_output_path(const char *directory, const struct result *results,
                                    int index) {
    char *stem = format_permanent("%.200s", results[index].name);
    for (char *c = stem; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == stem || !strchr("-.", *c)))
            *c = '_';
    const char *path = format_permanent("%s/%s.npy", directory, stem);
    for (int earlier = 0; earlier < index; earlier++)
        if (strcasecmp(results[earlier].path, path) == 0)
            return format_permanent("%s/%s+%d.npy", directory, stem, index);
    return path;
}

static void write_results(const char *directory, struct result *results, int count) {
    create_directories(directory);
    for (int i = 0; i < count; i++) {
        results[i].path = make_output_path(directory, results, i);
        FILE *file = output_file_open(results[i].path, false);
        npy_write(file, &results[i].tensor);
        output_file_close(file, results[i].path);
    }
    output_files_commit();
}

static void print_as_json(const struct result *results, int count, int compiled_count) {
    cJSON *root = cJSON_CreateObject(), *outputs = cJSON_AddArrayToObject(root, "outputs");
    for (int i = 0; i < count; i++) {
        cJSON *output = cJSON_CreateObject();
        cJSON_AddStringToObject(output, "name", results[i].name);
        cJSON_AddStringToObject(output, "dtype", kiln_dtype_name(results[i].tensor.dtype));
        cJSON_AddItemToObject(output, "shape", shape_to_json(results[i].tensor.shape));
        cJSON_AddStringToObject(output, "file", results[i].path);
        cJSON_AddItemToArray(outputs, output);
    }
    cJSON_AddNumberToObject(root, "compiled", compiled_count);
    write_json(stdout, root);
}

int command_run(const struct arguments *arguments) {
    if (!arguments->output_dir || !*arguments->output_dir)
        exit_with_error(EXIT_USAGE, "run needs --output-dir DIR");
    struct session session = session_open(arguments);
    session_bind(&session, arguments, INPUTS_REQUIRED);
    check_status(kiln_run(session.context));

    int count = kiln_output_count(session.program);
    struct result *results = allocate_permanent(count * sizeof *results);
    for (int i = 0; i < count; i++) {
        results[i].name = kiln_output_at(session.program, i).name;
        check_status(kiln_get_output(session.context, results[i].name, &results[i].tensor));
    }
    write_results(arguments->output_dir, results, count);
    if (arguments->json)
        print_as_json(results, count, kiln_executable_describe(session.executable).compiled);
    for (int i = 0; i < count && !arguments->json; i++)
        printf("%s  %s[%s]  %s\n", make_printable(results[i].name),
               kiln_dtype_name(results[i].tensor.dtype), format_shape(results[i].tensor.shape),
               make_printable(results[i].path));
    session_close(&session);
    return EXIT_DONE;
}
