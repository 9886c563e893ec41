// A language model with a key/value cache that grows in place. Any failure ends the process.
#pragma once

#include <stdint.h>

struct decoder;

/// Loads and compiles the model at `path`, with a cache for `capacity` tokens.
struct decoder *decoder_create(const char *path, int64_t capacity);
void decoder_destroy(struct decoder *decoder);

/// Appends `count` tokens to the cache, and returns the most probable next one.
int64_t decoder_predict_token(struct decoder *decoder, const int64_t *tokens, int64_t count);
