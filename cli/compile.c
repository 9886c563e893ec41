// kiln compile
#include "cli/cli.h"

#include <sys/stat.h>

int command_compile(const struct arguments *arguments) {
    const char *path = arguments->output;
    if (!path || !*path)
        exit_with_error(EXIT_USAGE, "compile needs -o FILE");
    kiln_load_options options = get_load_options(arguments);
    kiln_program *program = check_not_null(kiln_load_with_options(arguments->model, &options));
    check_status((arguments->omits_packed_weights ? kiln_save_unpacked_bundle : kiln_save_bundle)(
        program, &arguments->options, arguments->targets, path));
    kiln_program_destroy(program);

    kiln_check_report *report = check_not_null(kiln_check(path));
    struct stat status = {0};
    stat(path, &status);
    if (arguments->json) {
        cJSON *root = cJSON_CreateObject();
        cJSON_AddStringToObject(root, "file", path);
        cJSON_AddNumberToObject(root, "bytes", (double)status.st_size);
        cJSON_AddStringToObject(root, "targets", report->bundle_targets);
        write_json(stdout, root);
    } else {
        printf("%s  %.2f MB, with code for %s\n", make_printable(path),
               1e-6 * (double)status.st_size, report->bundle_targets);
    }
    kiln_check_report_destroy(report);
    return EXIT_DONE;
}
