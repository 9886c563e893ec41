# The package is complete in the build directory too, so that the tests and the benchmarks can
# import it from there. It holds its own copy of the library, and the compiler beside that.
python = import('python').find_installation(get_option('python'), modules: 'cffi', pure: false)

modules = [
  '__init__.py', '_api.py', '_arrays.py', '_borrows.py', '_context.py', '_control.py',
  '_data_sizes.py', '_executable.py', '_instructions.py', '_loading.py', '_native.pyi',
  '_program.py', '_values.py', 'ops.py', 'py.typed',
]
python.install_sources(modules, subdir: 'kiln')
foreach module : modules
  import('fs').copyfile(module)
endforeach
subdir('onnxruntime')

bound_headers = [] # Each after those that it uses.
foreach name : ['base', 'program', 'control', 'model', 'runtime', 'inspect', 'bundle']
  bound_headers += meson.project_source_root() / 'include/kiln' / name + '.h'
endforeach
binding = custom_target(
  input: bound_headers,
  output: '_native.c',
  command: [python, files('../write_binding.py'), '@OUTPUT@', '@INPUT@'],
)
python.extension_module(
  '_native', binding,
  '../native/arguments.c', '../native/buffers.c', '../native/interrupts.c', '../native/lock.c',
  '../native/module.c',
  include_directories: [public_headers, include_directories('../native')],
  link_with: [core, base],
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,nodelete'],
  dependencies: [python.dependency(), library_dependencies],
  override_options: ['warning_level=0', 'optimization=1'], # Most of it is generated, and only passes calls on.
  install: true,
  install_tag: 'python-runtime',
  subdir: 'kiln',
)
copied_files = {'kiln-compiler': compiler}
foreach file : precompiled
  copied_files += {'kiln-microkernels': file}
endforeach
foreach name, file : copied_files
  custom_target(
    input: file,
    output: name,
    command: [find_program('cp'), '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: python.get_install_dir() / 'kiln',
    install_tag: 'python-runtime',
  )
endforeach
