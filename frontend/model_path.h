// Finding a model's graph file, and detecting its format from its name.
#pragma once

#include <stdbool.h>

#define PADDLE_WEIGHTS ".pdiparams"

/// Returns the graph file for `path`: a directory, a graph, a weights file, or the prefix that
/// paddle.jit.save was given. In the scratch arena.
const char *find_model_graph_path(const char *path);

bool has_extension(const char *path, const char *extension);

/// Paddle 1 gave its files fixed names, and no extensions.
bool is_paddle_1_graph(const char *path);

/// Whether `path` names a Paddle 1 or Paddle 2 graph.
bool is_legacy_graph(const char *path);

/// Whether `path` names the graph or the weights of any model format.
bool is_named_as_model(const char *path);
