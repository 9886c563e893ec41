project(
  'kiln', 'c',
  version: '0.1.0',
  meson_version: '>= 0.64',
  default_options: ['c_std=c17', 'warning_level=2', 'debug=true', 'optimization=3', 'pkgconfig.relocatable=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DKILN_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wno-missing-field-initializers', # Zero is each struct's default.
  '-fno-semantic-interposition',
  language: 'c',
)

public_headers = include_directories('include')
headers = [public_headers, include_directories('.')]

cjson = dependency('libcjson')
libm = cc.find_library('m')
xxhash = dependency('libxxhash')
library_dependencies = [
  cjson, libm, xxhash,
  cc.find_library('dl'), dependency('libisal'), dependency('libprotobuf-c'), dependency('sleef'),
  dependency('snappy'), dependency('threads'),
]

# A subproject inherits its parent's optimisation level, and at -O0 loading a model is very slow.
optimization_override = meson.is_subproject() ? ['optimization=3'] : []

# Each directory lists its own sources.
subdir('base')
subdir('target')
subdir('hlir')
subdir('ops')
subdir('frontend')
subdir('jit')
subdir('plan')
subdir('runtime')
subdir('driver')

# Hashes of the sources that cache entries and bundles depend on.
compiler_files = compiler_sources + compiler_headers
digest = custom_target(
  input: compiler_files + hlir_sources + jit_sources,
  output: 'digest.h',
  command: [
    files('tools/digest.sh'), host_machine.cpu_family(), cc.version(), compiler_files.length().to_string(), '@INPUT@',
  ],
  capture: true,
)

# Each protobuf schema becomes NAME.pb-c.c and NAME.pb-c.h, at the top of the build directory.
protoc = find_program('protoc-c')
schemas = []
foreach directory, schema : {
  'frontend/importers/onnx': 'onnx.proto',
  'frontend/importers/paddle/legacy': 'paddle.proto',
  'frontend/importers/tensorflow': 'tensorflow.proto',
}
  schemas += custom_target(
    input: directory / schema,
    output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
    command: [protoc, '--proto_path', meson.current_source_dir() / directory, '--c_out=@OUTDIR@', schema],
  )
endforeach

base = static_library(
  'kiln-base', base_sources, target_sources,
  include_directories: headers,
  dependencies: [libm, xxhash],
  override_options: optimization_override,
)
core = static_library(
  'kiln-core', hlir_sources, ops_sources, frontend_sources, jit_sources, plan_sources,
  runtime_sources, driver_sources, digest, schemas,
  link_whole: fft_kernels,
  include_directories: headers,
  dependencies: library_dependencies,
  override_options: optimization_override,
)

# The library looks for the compiler in its own directory, so everything that runs kernels is built here.
compiler = executable(
  'kiln-compiler', compiler_sources, digest,
  include_directories: headers,
  link_with: base,
  dependencies: [cc.find_library('gccjit', has_headers: 'libgccjit.h'), xxhash],
  install: true,
  install_dir: get_option('libdir'),
)

libkiln = shared_library(
  'kiln',
  link_whole: [base, core],
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'kiln.map', '-Wl,-z,nodelete'],
  link_depends: ['kiln.map', compiler], # Building the library must also build the compiler.
  dependencies: library_dependencies,
  version: meson.project_version(),
  install: true,
)
kiln = declare_dependency(link_with: libkiln, include_directories: public_headers)
meson.override_dependency('kiln', kiln)

# Precompiling runs the compiler, which a cross build cannot, and whose leaks a sanitizer would report.
precompiled = []
if not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  precompiler = executable(
    'kiln-precompile', 'tools/precompile.c',
    include_directories: headers,
    link_with: [core, base],
    dependencies: library_dependencies,
  )
  precompiled += custom_target(
    output: 'kiln-microkernels',
    command: [precompiler, '@OUTPUT@'],
    env: {'KILN_CACHE_DIR': meson.current_build_dir() / 'precompile-cache', 'KILN_COMPILER': compiler.full_path()},
    depends: compiler,
    build_by_default: true,
    install: true,
    install_dir: get_option('libdir'),
    install_tag: 'runtime',
  )
endif

subdir('packaging')
subdir('cli')
command = executable(
  'kiln', cli_sources,
  link_with: machine,
  dependencies: [kiln, cjson, libm, dependency('threads')],
  install: true,
  install_rpath: '$ORIGIN' / libdir_from_bindir,
)

if get_option('python') != ''
  subdir('python/kiln')
endif
if meson.is_subproject() or not get_option('extras')
  subdir_done()
endif

executable('kiln-example', 'examples/builder.c', dependencies: kiln)
executable('kiln-demo', 'examples/digits/demo.c', dependencies: kiln)
subdir('examples/generate')
subdir('examples/ocr')
executable(
  'kiln-micro', 'bench/micro.c', 'bench/workloads.c',
  include_directories: headers,
  link_with: machine,
  dependencies: [kiln, libm],
)

executable(
  'kiln-op-tables', 'tools/op_tables.c',
  include_directories: headers,
  link_with: [core, base],
  dependencies: library_dependencies,
)

subdir('tests/fuzzers')

# The tests call internal functions, so they link the static libraries, not the shared one.
callers = executable(
  'kiln-callers', 'tests/programs/callers.c',
  include_directories: headers,
  link_with: [core, base],
  dependencies: library_dependencies,
)
criterion = dependency('criterion', required: false)
if criterion.found()
  subdir('tests')
  tests = executable(
    'kiln-tests', test_sources, 'cli/npy.c',
    c_args: [
      '-DKILN_SOURCE_DIR="@0@"'.format(meson.current_source_dir()),
      '-DKILN_BUILD_DIR="@0@"'.format(meson.current_build_dir()),
    ],
    include_directories: headers,
    link_with: [core, base, machine],
    link_args: [
      '-Wl,--wrap=host_get_features', # For tests/support/host_features.c.
      '-Wl,--wrap=host_request_amx', # For tests/support/amx.c.
      '-Wl,--wrap=rename,--wrap=unlink', # For tests/frontend/saved_files.c.
    ],
    dependencies: [criterion, stb, library_dependencies],
  )
  test('kiln', tests, depends: [callers, compiler, command, generate, ocr, precompiled], timeout: 1800)
endif
