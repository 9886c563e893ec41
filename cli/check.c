// kiln check
#include "cli/cli.h"

#include <stdio.h>

static void add_ports(cJSON *root, const char *key, const kiln_check_port *ports, int count) {
    cJSON *list = cJSON_AddArrayToObject(root, key);
    for (int i = 0; i < count; i++) {
        cJSON *port = cJSON_CreateObject();
        cJSON_AddStringToObject(port, "name", ports[i].name);
        cJSON_AddStringToObject(port, "type", ports[i].type);
        cJSON_AddItemToArray(list, port);
    }
}

static void print_as_json(const kiln_check_report *report) {
    cJSON *root = cJSON_CreateObject();
    cJSON_AddBoolToObject(root, "runnable", report->problem_count == 0);
    if (report->bundle_targets)
        cJSON_AddStringToObject(root, "targets", report->bundle_targets);
    add_ports(root, "inputs", report->inputs, report->input_count);
    add_ports(root, "outputs", report->outputs, report->output_count);
    cJSON *list = cJSON_AddArrayToObject(root, "problems");
    for (int i = 0; i < report->problem_count; i++) {
        cJSON *problem = cJSON_CreateObject();
        cJSON_AddStringToObject(problem, "op", report->problems[i].op);
        cJSON_AddNumberToObject(problem, "count", report->problems[i].count);
        cJSON_AddStringToObject(problem, "first", report->problems[i].first);
        cJSON_AddStringToObject(problem, "cause", report->problems[i].cause);
        cJSON_AddItemToArray(list, problem);
    }
    write_json(stdout, root);
}

static void print_as_text(const kiln_check_report *report) {
    for (int i = 0; i < report->input_count; i++)
        printf("input    %s  %s\n", make_printable(report->inputs[i].name), report->inputs[i].type);
    for (int i = 0; i < report->output_count; i++)
        printf("output   %s  %s\n", make_printable(report->outputs[i].name),
               report->outputs[i].type);
    if (report->bundle_targets)
        printf("bundle   with machine code for %s\n", make_printable(report->bundle_targets));
    for (int i = 0; i < report->problem_count; i++) {
        const kiln_check_problem *problem = &report->problems[i];
        printf("problem  ");
        if (*problem->op)
            printf("%s (%d, first at %s): ", make_printable(problem->op), problem->count,
                   make_printable(problem->first));
        puts(problem->cause);
    }
    if (report->problem_count == 0)
        puts("Kiln can run this model.");
}

int command_check(const struct arguments *arguments) {
    kiln_load_options options = get_load_options(arguments);
    kiln_check_report *report = check_not_null(kiln_check_with_options(arguments->model, &options));
    (arguments->json ? print_as_json : print_as_text)(report);
    int problem_count = report->problem_count;
    kiln_check_report_destroy(report);
    if (problem_count)
        exit_with_error(EXIT_FAILED, "cannot run \"%s\": %d problem%s",
                        make_printable(arguments->model), problem_count,
                        problem_count == 1 ? "" : "s");
    return EXIT_DONE;
}
