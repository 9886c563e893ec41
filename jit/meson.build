jit_sources = files(
  'cache/cache.c',
  'cache/disk.c',
  'cache/module.c',
  'cache/processes.c',
  'emit/arithmetic.c',
  'emit/cast.c',
  'emit/cursor.c',
  'emit/dense.c',
  'emit/depthwise.c',
  'emit/emitter.c',
  'emit/epilogue.c',
  'emit/formula.c',
  'emit/nest.c',
  'emit/nest_loops.c',
  'emit/nest_order.c',
  'emit/nest_reduce.c',
  'emit/operand.c',
  'emit/real_functions.c',
  'emit/sleef.c',
  'ir/build.c',
  'ir/print.c',
  'kernel.c',
  'tiling.c',
)

compiler_sources = files(
  'compiler/arithmetic.c',
  'compiler/main.c',
  'compiler/memory.c',
  'compiler/templates.c',
  'compiler/translator.c',
  'compiler/values.c',
)
compiler_headers = files(
  'compiler/templates.h',
  'compiler/translator.h',
  'ir/format.h',
)
