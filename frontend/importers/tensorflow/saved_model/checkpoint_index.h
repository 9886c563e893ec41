// Reading variables.index, which is a sorted string table in LevelDB's format.
//
// The file's footer locates an index block, whose values locate the data blocks. In a block, each
// key is stored as the length of the prefix that it shares with the previous key, and the rest.
// Google's own builds of TensorFlow compress the blocks with Snappy.
#pragma once

#include "frontend/importers/common/import.h"

/// Returns a table from each key of `file` to its value, a `struct bytes`. In the scratch arena.
/// Fails, naming the file, if it is truncated or a block does not match its checksum.
struct table read_checkpoint_index(const struct model_file *file);
