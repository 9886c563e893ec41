// The kiln command. It uses the public API only, and ends the process on any error.
#pragma once

#include "kiln/kiln.h"

#include <cjson/cJSON.h>
#include <stdio.h>

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

/// NAME=VALUE from the command line.
struct assignment {
    const char *name, *value;
    kiln_tensor tensor; ///< What `value` gives, once get_load_options has read it.
};

struct assignments {
    struct assignment *items;
    int count;
};

struct arguments {
    const char *model;
    struct assignments inputs, shapes;
    const char **output_names;
    int output_name_count;
    const char *signature;
    const char *output, *output_dir, *dump, *trace;
    const char *targets; ///< Separated by commas.
    double seconds;
    uint64_t seed;
    bool has_seed;
    int client_thread_count;
    bool json, dot, profile, clear, maps_bundle, omits_packed_weights;
    kiln_options options;
};

int command_run(const struct arguments *arguments);
int command_compile(const struct arguments *arguments);
int command_check(const struct arguments *arguments);
int command_explain(const struct arguments *arguments);
int command_bench(const struct arguments *arguments);
int command_cache(const struct arguments *arguments);

// ---- support.c

_Noreturn void exit_with_error(enum exit_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/// Exit with kiln_last_error if `status` is not KILN_OK, or if `pointer` is NULL.
void check_status(kiln_status status);
void *check_not_null(void *pointer);

/// Zeroed memory that lasts until the process ends.
void *allocate_permanent(size_t size);
char *format_permanent(const char *format, ...) __attribute__((format(printf, 1, 2), nonnull(1)));

/// As kiln_printable, but the result lasts until the process ends.
const char *make_printable(const char *text);

const char *format_shape(kiln_dims shape);
cJSON *shape_to_json(kiln_dims shape);

/// Writes the object, on one line, and deletes it.
void write_json(FILE *file, cJSON *object);

void sort_doubles(double *numbers, int count);

// ---- output_files.c. A failure ends the process, and discards uncommitted files.

/// If `writes_through`, a link or a device, such as /dev/stdout, is written to and not replaced.
/// A file that is replaced keeps its permissions.
FILE *output_file_open(const char *path, bool writes_through);
void output_file_close(FILE *stream, const char *path);
void output_files_commit(void);
void output_files_discard(void);

// ---- session.c

/// A loaded model, with its executable and one context.
struct session {
    kiln_program *program;
    kiln_executable *executable;
    kiln_context *context;
};

/// Reads the files of --input and the shapes of --shape, which are the examples of the result.
kiln_load_options get_load_options(const struct arguments *arguments);

/// Loads and compiles the model.
struct session session_open(const struct arguments *arguments);
void session_close(struct session *session);

enum missing_input_policy {
    INPUTS_REQUIRED,
    INPUTS_SHAPE_ONLY, ///< Bind a shape, and no data, where there is one.
    INPUTS_GENERATED,  ///< Bind generated data.
};

/// Binds each input from --input, or else from --shape or the model's own shape.
void session_bind(const struct session *session, const struct arguments *arguments,
                  enum missing_input_policy policy);

// ---- client_threads.c

/// Returns the total runs per second of `client_thread_count` threads, each with its own context.
double measure_concurrent_throughput(const struct session *session,
                                     const struct arguments *arguments);

// ---- profile.c

/// Times each kernel of a bound session, and measures the machine's limits.
const struct profile *profile_collect(const struct session *session);
void profile_print(const struct profile *profile);
cJSON *profile_to_json(const struct profile *profile);

/// Writes a few runs in the Trace Event format.
void trace_write(const struct session *session, const char *path);
