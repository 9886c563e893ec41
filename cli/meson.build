cli_sources = files(
  'bench.c',
  'cache.c',
  'client_threads.c',
  'check.c',
  'compile.c',
  'explain.c',
  'main.c',
  'npy.c',
  'output_files.c',
  'profile.c',
  'run.c',
  'session.c',
  'support.c',
) + temporary_file_source

machine = static_library(
  'kiln-machine', 'machine.c',
  c_args: ['-O3', '-ffp-contract=fast', '-fno-sanitize=all'], # It measures the machine's limits.
  include_directories: headers,
  dependencies: [libm, cc.find_library('pthreadpool', has_headers: 'pthreadpool.h')],
)
