runtime_sources = files(
  'context.c',
  'dump.c',
  'executable.c',
  'explain.c',
  'memory.c',
  'prepare.c',
  'run.c',
  'threads.c',
  'weights.c',
)
