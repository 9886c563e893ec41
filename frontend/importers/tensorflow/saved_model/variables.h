// A SavedModel's variables, which become constants. Everything is in the scratch arena.
//
// The model's restore op shows which tensor of the checkpoint each variable gets, in TensorFlow 1
// and 2 alike. A variable that the signature modifies has no constant value, which
// is an error only if an output depends on it.
//
// For a Keras 3 model, tf.saved_model.save writes a restore op that sets copies of the variables
// instead. Their keys come from the object graph.
#pragma once

#include "frontend/importers/tensorflow/body.h"

struct variables {
    LIST(struct variable *) all;
    struct table by_name;
    struct table by_reference;      ///< By the address of the result of a variable's node.
    const Tf__ObjectGraph *objects; ///< NULL for a TensorFlow 1 model.
    struct table restored_slices;   ///< By the address of a result of RestoreV2.
};

// ---- While a graph is being read

/// Returns the result of a VarHandleOp, which is a handle, or of a VariableV2, which is its value.
struct model_value *variables_declare(struct variables *variables, const struct tf_node *node,
                                      int graph_version);

/// Returns the variable's value if `operand` is a variable's handle, and otherwise `operand`.
/// `variables` may be NULL.
struct model_value *variables_dereference(const struct variables *variables,
                                          struct model_value *operand);

/// Records the checkpoint key of each of the `results` of a RestoreV2 node.
void variables_record_restore(struct variables *variables, const struct tf_node *node,
                              model_values results);

// ---- After a graph has been read

/// Gives each variable the checkpoint key that `restore_block` assigns to it.
void variables_bind_keys(struct variables *variables, const struct model_block *restore_block);

/// Gives each variable that a call in `body` captures its id in the object graph.
void variables_bind_objects(struct variables *variables, const struct body *body);

/// Gives each variable its node's name as its key, which is the default for a model with no saver.
void variables_bind_default_keys(struct variables *variables);

/// Gives each variable the constant, if any, that `init_block` assigns to it after it is restored.
/// Removes those assignments from the block.
void variables_bind_initial_values(struct variables *variables, struct model_block *init_block);

/// Makes the ops that read through a handle take the value, and records the ops that modify a
/// variable. `context` names `block` in messages, as in "the signature".
void variables_resolve_uses(struct variables *variables, const struct model_block *block,
                            const char *context);

/// Reads the live variables from the checkpoint beside `model_path`, which is NULL for a model in
/// memory. Records a diagnostic for each that is modified, and one if the checkpoint is unusable.
void variables_load(const struct variables *variables, struct import *import,
                    const char *model_path);
