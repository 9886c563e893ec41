target_sources = files(
  'caches.c',
  'generic.c',
  'target.c',
  'topology.c',
  'x86_64.c',
)
