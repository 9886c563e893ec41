temporary_file_source = files('temporary_file.c') # The command compiles it too.

base_sources = files(
  'arena.c',
  'blob.c',
  'cancellation.c',
  'dim.c',
  'dim_bounds.c',
  'dim_divide.c',
  'dim_evaluate.c',
  'dim_handle.c',
  'dim_text.c',
  'dim_walk.c',
  'dtype.c',
  'environment.c',
  'error.c',
  'file.c',
  'input_file.c',
  'lock.c',
  'precision.c',
  'shape.c',
  'table.c',
  'text.c',
) + temporary_file_source
