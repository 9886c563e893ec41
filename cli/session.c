// Loading a model and binding its inputs as the command line asks.
#include "cli/cli.h"
#include "cli/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void session_close(struct session *session) {
    kiln_context_destroy(session->context);
    kiln_executable_destroy(session->executable);
    kiln_program_destroy(session->program);
}

/// An assignment without a name is for a model's only input.
static const char *get_input_name(const kiln_program *program,
                                  const struct assignment *assignment) {
    if (!assignment->name && kiln_input_count(program) != 1)
        exit_with_error(EXIT_USAGE,
                        "the model has %d inputs, so say which one %s is for, as NAME=%s",
                        kiln_input_count(program), make_printable(assignment->value),
                        make_printable(assignment->value));
    return assignment->name ? assignment->name : kiln_input_at(program, 0).name;
}

static const kiln_tensor *find_assigned_value(const kiln_program *program,
                                              const struct assignments *list, const char *name) {
    const kiln_tensor *value = NULL;
    for (int i = 0; i < list->count; i++) {
        if (strcmp(get_input_name(program, &list->items[i]), name) != 0)
            continue;
        if (value)
            exit_with_error(EXIT_USAGE, "the input \"%s\" is given twice", make_printable(name));
        value = &list->items[i].tensor;
    }
    return value;
}

static void reject_unknown_names(const struct session *session, const struct assignments *list) {
    for (int i = 0; i < list->count; i++) {
        const char *name = get_input_name(session->program, &list->items[i]);
        bool is_known = false;
        for (int input = 0; input < kiln_input_count(session->program); input++)
            is_known |= strcmp(kiln_input_at(session->program, input).name, name) == 0;
        if (!is_known) // The library's message lists the valid names.
            check_status(kiln_bind_input(session->context, name, NULL));
    }
}

static kiln_tensor read_input(const char *path) {
    kiln_tensor tensor = {0};
    FILE *file = fopen(path, "rbe");
    const char *error = file ? npy_read(file, &tensor) : strerror(errno);
    if (!file || error)
        exit_with_error(EXIT_FAILED, "cannot read \"%s\": %s", make_printable(path), error);
    fclose(file);
    size_t bytes = kiln_tensor_bytes(&tensor);
    void *temporary_data = (void *)tensor.data;
    tensor.data = memcpy(allocate_permanent(bytes), temporary_data, bytes);
    free(temporary_data);
    return tensor;
}

static kiln_dims parse_shape(const char *text) {
    kiln_dims shape = {0};
    for (const char *next = text; *next;) {
        char *end = NULL;
        errno = 0;
        int64_t size = strtoll(next, &end, 10);
        if (end == next || size < 0 || errno || (*end && *end != ',' && *end != 'x') ||
            shape.count == KILN_MAX_RANK)
            exit_with_error(EXIT_USAGE, "\"%s\" is not a shape such as 1,3,224,224",
                            make_printable(text));
        shape.at[shape.count++] = size;
        next = end + (*end != '\0');
    }
    return shape;
}

kiln_load_options get_load_options(const struct arguments *arguments) {
    const struct assignments *inputs = &arguments->inputs, *shapes = &arguments->shapes;
    int count = inputs->count + shapes->count;
    kiln_input_shape *examples = allocate_permanent(count * sizeof *examples);
    for (int i = 0; i < count; i++) {
        struct assignment *assignment =
            i < inputs->count ? &inputs->items[i] : &shapes->items[i - inputs->count];
        assignment->tensor = i < inputs->count
                                 ? read_input(assignment->value)
                                 : (kiln_tensor){.shape = parse_shape(assignment->value)};
        examples[i] = (kiln_input_shape){assignment->name, assignment->tensor.shape};
    }
    return (kiln_load_options){examples,
                               count,
                               .shapes_are_examples = true,
                               arguments->output_names,
                               arguments->output_name_count,
                               arguments->signature};
}

struct session session_open(const struct arguments *arguments) {
    kiln_load_options options = get_load_options(arguments);
    if (arguments->maps_bundle && options.output_count)
        exit_with_error(EXIT_USAGE, "--output-name is not for a bundle, whose outputs are fixed");
    struct session session = {check_not_null(
        arguments->maps_bundle ? kiln_map_bundle(arguments->model)
                               : kiln_load_with_options(arguments->model, &options))};
    session.executable = check_not_null(kiln_compile(session.program, &arguments->options));
    if (arguments->has_seed)
        kiln_executable_set_seed(session.executable, arguments->seed);
    session.context = check_not_null(kiln_context_create(session.executable));
    return session;
}

/// Floating-point values are uniform in [-1, 1). Other types are zero, which is a valid index.
static const void *generate_data(const kiln_tensor *tensor) {
    size_t bytes = kiln_tensor_bytes(tensor);
    void *data = allocate_permanent(bytes);
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < bytes / kiln_dtype_size(tensor->dtype); i++) {
        if (tensor->dtype == KILN_F32)
            ((float *)data)[i] = (float)(2 * erand48(seed) - 1);
        else if (tensor->dtype == KILN_F64)
            ((double *)data)[i] = 2 * erand48(seed) - 1;
    }
    return data;
}

static bool is_static(kiln_dims shape) {
    for (int axis = 0; axis < shape.count; axis++)
        if (!kiln_dim_is_constant(shape.at[axis]))
            return false;
    return true;
}

static void bind_input(const struct session *session, const struct arguments *arguments,
                       kiln_port input, enum missing_input_policy policy) {
    const kiln_program *program = session->program;
    const kiln_tensor *file = find_assigned_value(program, &arguments->inputs, input.name);
    const kiln_tensor *given = find_assigned_value(program, &arguments->shapes, input.name);
    const char *name = make_printable(input.name);
    kiln_tensor tensor = {kiln_var_dtype(program, input.value),
                          given ? given->shape : kiln_var_shape(program, input.value)};
    if (file)
        tensor = *file;
    else if (policy == INPUTS_REQUIRED)
        exit_with_error(EXIT_FAILED,
                        "the model needs its input \"%s\", %s: give --input %s=FILE.npy", name,
                        kiln_var_print(program, input.value), name);
    else if (!is_static(tensor.shape) && policy == INPUTS_GENERATED)
        exit_with_error(EXIT_FAILED,
                        "the input \"%s\" is %s: give its size with --shape %s=N,N,...", name,
                        kiln_var_print(program, input.value), name);
    else if (!is_static(tensor.shape))
        return;
    check_status(kiln_bind_input(session->context, input.name, &tensor));
    if (!file && policy == INPUTS_GENERATED) {
        tensor.data = generate_data(&tensor);
        check_status(kiln_bind_input(session->context, input.name, &tensor));
    }
}

void session_bind(const struct session *session, const struct arguments *arguments,
                  enum missing_input_policy policy) {
    reject_unknown_names(session, &arguments->inputs);
    reject_unknown_names(session, &arguments->shapes);
    for (int i = 0; i < kiln_input_count(session->program); i++)
        bind_input(session, arguments, kiln_input_at(session->program, i), policy);
}
