// Reading tensors from a checkpoint in TensorFlow's tensor bundle format: the index PREFIX.index,
// and the shards PREFIX.data-00000-of-00001 and so on. Everything is in the scratch arena.
#pragma once

#include "frontend/importers/common/graph.h"

struct checkpoint {
    const char *prefix;
    const char *index_label; ///< For messages.
    bool verifies_tensors;   ///< Whether each tensor that is read is compared with its checksum.
    struct table entries;
    int shard_count;
    struct table shards; ///< The files opened so far, by path.
};

/// Reads the index. A shard is opened when a tensor is first read from it.
struct checkpoint checkpoint_open(const char *prefix, bool verifies_tensors);

/// Returns the type and data of the tensor `key`, or of the slice of it that `slice_spec` selects
/// (see slices.h). The data stays in its file unless it has to be assembled from other slices. If
/// Kiln lacks the type, the result is not a tensor and has no data.
struct model_value checkpoint_read_tensor(struct checkpoint *checkpoint, const char *key,
                                          const char *slice_spec);

/// Returns the contents of the string scalar `key`.
struct bytes checkpoint_read_string(struct checkpoint *checkpoint, const char *key);
