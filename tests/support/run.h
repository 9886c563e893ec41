// Running programs for tests. Inputs and outputs are lists in the program's order.
#pragma once

#include "tests/support/tensors.h"

#define TENSORS(...) ((const kiln_tensor[]){__VA_ARGS__})
#define VARS(...)                                                                                  \
    (const kiln_var[]){__VA_ARGS__}, (int)(sizeof((kiln_var[]){__VA_ARGS__}) / sizeof(kiln_var))

/// A program that is destroyed when the test's process ends.
kiln_program *create_test_program(void);

/// Add an input with the dtype and shape of `tensor`, a constant with its value, or an output.
kiln_var add_input_like(kiln_program *p, kiln_tensor tensor);
kiln_var add_tensor_constant(kiln_program *p, kiln_tensor tensor);
void add_output(kiln_program *p, kiln_var value);

/// A constant of random f32 values.
kiln_var add_random_weights(kiln_program *p, kiln_dims shape);

/// The name of a target that the host can run, or NULL past the last. The best comes first.
const char *get_test_target(int index);

/// Runs twice: with an inaccessible page just before each input and output, and with one just
/// after. Returns NULL, with the cause in `*error`, if a run fails or the outputs differ.
kiln_tensor *try_run(const kiln_program *p, const kiln_options *options, const kiln_tensor *inputs,
                     const char **error);

/// The same, for a run that must succeed.
kiln_tensor *run_program(const kiln_program *p, const kiln_options *options,
                         const kiln_tensor *inputs);

/// Returns a new context of `executable`, which was compiled from `p`, with `inputs` bound.
kiln_context *create_bound_context(kiln_executable *executable, const kiln_program *p,
                                   const kiln_tensor *inputs);

kiln_tensor copy_context_output(kiln_context *context, const char *name);

/// Returns the reference evaluator's outputs, with no pass and no generated code; or NULL.
kiln_tensor *evaluate_program(const kiln_program *p, const kiln_tensor *inputs);

/// Checks every target, the best target with no optimisations, and the evaluator unless the program
/// has control flow.
void expect_outputs(const kiln_program *p, const kiln_tensor *inputs, const kiln_tensor *expected,
                    double tolerance);

/// Checks that `p` runs in `expected_count` kernel launches and agrees with the evaluator.
void expect_fused(const kiln_program *p, const kiln_tensor *inputs, int expected_count);

int count_program_kernels(const kiln_program *p, const char *disable);

/// Checks that `failed` is true, and that the last error contains each of the given substrings.
#define EXPECT_FAILURE(failed, ...) expect_failure(failed, (const char *[]){__VA_ARGS__, NULL})
void expect_failure(bool failed, const char *const *substrings);
