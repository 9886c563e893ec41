plan_sources = files(
  'dependencies.c',
  'instructions.c',
  'plan.c',
  'shared_launches.c',
  'signature.c',
  'size_symbols.c',
  'traffic.c',
  'updates.c',
  'weights.c',
)
