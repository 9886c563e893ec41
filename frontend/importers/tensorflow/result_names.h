// The names of ops' results, by which a function's nodes refer to them. A file does not list them,
// so a conformance case compares these tables with TensorFlow's op registry.
#pragma once

/// The strings are lists separated by '|'.
struct named_results {
    const char *types;
    int default_count; ///< How many results become graph outputs if none has a consumer.
    const char *names; ///< In order.
};

/// The supported ops that have several named results. Ends with a zeroed entry.
extern const struct named_results tensorflow_multi_result_ops[];

/// Each name that the result of any other op with a converter has, separated by '|'.
extern const char tensorflow_single_result_names[];

/// Returns the entry of tensorflow_multi_result_ops for `type`, or NULL.
const struct named_results *find_named_results(const char *type);

/// Returns the index of the result `name` of an op of `type`, or -1 if it has no such result.
/// Returns 0 for an op with no table entry and no converter: the reader handles it, and it has one
/// named result, or else conversion reports it.
int find_op_result_index(const char *type, const char *name);
