// Loading models from files. A loaded program is open to more instructions, like any other.
#ifndef KILN_MODEL_H
#define KILN_MODEL_H

#include "kiln/program.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Writes a program as JSON, which kiln_load and every command read. Large constants go beside it,
/// in STEM.weights, or in STEM.CHECKSUM.weights if that name is taken by anything but the weights
/// of the program at `path`. Replaced files keep their permissions, and a failure leaves the
/// earlier program as it was. docs/models.md has the format.
kiln_status kiln_save(const kiln_program *program, const char *path);

/// Loads a Paddle, ONNX or TensorFlow model, a saved program or a bundle. `path` is a file, or a
/// directory that holds one model. docs/models.md says where each format has its weights. Returns
/// NULL on failure; the message names the file, and lists everything unsupported.
///
/// Large constants stay in their file, which the program keeps open and kiln_compile reads. The
/// file may be deleted or renamed over. If it is modified in place, calls that need those constants
/// give KILN_IO. An executable does not depend on the file.
kiln_program *kiln_load(const char *path);

/// The same, from the bytes of a graph file and of its weights file, which may be absent. Neither
/// is needed afterwards. A bundle is rejected: see kiln_bundle_from_memory.
kiln_program *kiln_load_from_memory(const void *graph, size_t graph_size, const void *weights,
                                    size_t weights_size);

/// In a shape that a model declares or a caller gives: a dynamic size, and as `count`, any rank.
enum { KILN_UNKNOWN = -1 };

typedef struct {
    const char *name; ///< May be NULL for a model's only input.
    kiln_dims shape;
} kiln_input_shape;

/// All zeros is the default. Nothing here is needed after the call that takes it.
typedef struct {
    /// Each replaces the shape that the model declares for an input. One that names an ONNX input
    /// with an initializer makes that an input of the program instead of a constant.
    const kiln_input_shape *input_shapes;
    int input_shape_count;
    /// Whether `input_shapes` are only those of a first run. They then fix no size. They give the
    /// rank where the model does not, and show which axes of one name may differ.
    bool shapes_are_examples;

    /// The names of the model's values that replace its outputs. Inputs that none needs are
    /// dropped.
    const char *const *outputs;
    int output_count;

    const char *signature; ///< Of a TensorFlow SavedModel, or NULL for its default.

    /// Where `path` is NULL: the bytes of the files, as for kiln_load_from_memory.
    const void *graph, *weights;
    size_t graph_size, weights_size;
} kiln_load_options;

/// As kiln_load. `options` may be NULL.
kiln_program *kiln_load_with_options(const char *path, const kiln_load_options *options);

// ---- Metadata: text that a program carries, such as an ONNX model's metadata_props. Saved
// programs and bundles keep it.

typedef struct {
    const char *key, *value;
} kiln_metadata_entry;

int kiln_metadata_count(const kiln_program *program);

/// Returns an entry, which lasts as long as the program, or two NULLs past the end.
kiln_metadata_entry kiln_metadata_at(const kiln_program *program, int index);

/// Returns the value of `key`, or NULL.
const char *kiln_get_metadata(const kiln_program *program, const char *key);

/// Adds an entry, or replaces the value of `key`. Copies both strings.
void kiln_set_metadata(kiln_program *program, const char *key, const char *value);

// ---- What a model's file declares

typedef struct {
    const char *name;
    const char *element_type; ///< As from kiln_dtype_name, or the name of a type that Kiln lacks.
    kiln_dims shape;
    const char *axis_names[KILN_MAX_RANK]; ///< NULL for an axis without a name.
} kiln_declaration;

typedef struct {
    /// `optional_inputs` have initializers, and are constants unless `input_shapes` names them.
    const kiln_declaration *inputs, *optional_inputs, *outputs;
    const kiln_metadata_entry *metadata;
    int input_count, optional_input_count, output_count, metadata_count;

    // Only ONNX has these. They are otherwise empty, or KILN_UNKNOWN.
    const char *producer, *domain, *description, *graph_name, *graph_description;
    int64_t version;
} kiln_model_info;

/// Reads the graph of a Paddle, ONNX or TensorFlow model without converting it, so that the model
/// need not be one that Kiln can run. Returns NULL on failure.
kiln_model_info *kiln_read_model_info(const char *path, const kiln_load_options *options);
void kiln_model_info_destroy(kiln_model_info *info);

// ---- Checking a model

typedef struct {
    const char *name;
    const char *type; ///< Such as "f32[batch, 784]", as the model declares it.
} kiln_check_port;

typedef struct {
    const char *op;    ///< The model's own name for it. Empty if the problem is not with an op.
    const char *cause; ///< Of the first occurrence. Others may differ in their names and numbers.
    const char *first; ///< The model's name for the location of its first occurrence.
    int count;
} kiln_check_problem;

/// A model's inputs and outputs, and every problem that prevents Kiln from running it.
typedef struct {
    const kiln_check_port *inputs, *outputs;
    const kiln_check_problem *problems;
    int input_count, output_count, problem_count;
    const char *bundle_targets; ///< As from kiln_bundle_targets.
} kiln_check_report;

/// Returns NULL only if the graph cannot be read at all.
kiln_check_report *kiln_check(const char *path);
kiln_check_report *kiln_check_with_options(const char *path, const kiln_load_options *options);
void kiln_check_report_destroy(kiln_check_report *report);

#ifdef __cplusplus
}
#endif
#endif
