# Only clang has libFuzzer. `./dev fuzz` sets up a build directory for it.
if cc.get_id() == 'clang'
  foreach name : ['builder', 'model', 'npy', 'saved_model']
    executable(
      'fuzz-' + name, name + '.c', 'mutate.c', 'plan.c', '../../cli/npy.c',
      include_directories: headers,
      link_with: [core, base],
      link_args: ['-fsanitize=fuzzer'] + (name == 'saved_model' ? ['-Wl,--wrap=crc32c_matches'] : []),
      dependencies: library_dependencies,
      build_by_default: false,
    )
  endforeach
endif
