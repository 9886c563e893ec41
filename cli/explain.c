// kiln explain
#include "cli/cli.h"

#include <stdio.h>

static void print_as_json(const struct session *session, const char *text) {
    kiln_executable_info info = kiln_executable_describe(session->executable);
    cJSON *root = cJSON_CreateObject();
    size_t bytes = 0;
    cJSON_AddNumberToObject(root, "kernels", info.kernels);
    cJSON_AddNumberToObject(root, "instructions", kiln_program_size(session->program));
    cJSON_AddStringToObject(root, "target", info.target);
    cJSON_AddNumberToObject(root, "weight_bytes", (double)info.weight_bytes);
    if (kiln_context_bytes(session->context, &bytes) == KILN_OK) // It needs every input's shape.
        cJSON_AddNumberToObject(root, "working_bytes", (double)bytes);
    cJSON_AddStringToObject(root, "text", text);
    write_json(stdout, root);
}

int command_explain(const struct arguments *arguments) {
    if (arguments->dot && arguments->dump)
        exit_with_error(EXIT_USAGE, "give either --dot or --dump");
    struct session session = session_open(arguments);
    session_bind(&session, arguments, INPUTS_SHAPE_ONLY);
    char *text = check_not_null(
        arguments->dump  ? kiln_dump(session.program, &arguments->options, arguments->dump)
        : arguments->dot ? kiln_explain_dot(session.context)
                         : kiln_explain(session.context));
    if (arguments->json)
        print_as_json(&session, text);
    else
        fputs(text, stdout);
    kiln_free(text);
    session_close(&session);
    return EXIT_DONE;
}
