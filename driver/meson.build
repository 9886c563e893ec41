driver_sources = files(
  'bundle.c',
  'bundled_code.c',
  'bundled_weights.c',
  'compile.c',
  'context.c',
  'dump.c',
  'executable.c',
  'options.c',
  'output_ranks.c',
  'specialization_cache.c',
)
