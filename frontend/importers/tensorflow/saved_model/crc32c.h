// The checksum of a TensorFlow checkpoint's blocks and tensors.
#pragma once

#include "base/blob.h"

/// Whether `stored` is the CRC-32C of `range`, masked as TensorFlow stores it.
bool crc32c_matches(struct blob_range range, uint32_t stored);
