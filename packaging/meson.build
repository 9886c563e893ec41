# Installs the headers, man page and package files. None contains the prefix, so they are relocatable.
install_subdir('../include/kiln', install_dir: get_option('includedir'), install_tag: 'devel')
install_man(configure_file(
  input: 'kiln.1.in',
  output: 'kiln.1',
  configuration: {'version': meson.project_version()},
))

# The relative path from each directory to the prefix, or the prefix itself if the directory is absolute.
path_to_prefix = {}
foreach name : ['bindir', 'libdir']
  parent_components = []
  foreach component : get_option(name).split('/')
    parent_components += '..'
  endforeach
  path_to_prefix += {name: get_option(name).startswith('/') ? get_option('prefix') : '/'.join(parent_components)}
endforeach
libdir_from_bindir = path_to_prefix['bindir'] / get_option('libdir')

import('pkgconfig').generate(
  name: 'Kiln',
  filebase: 'kiln',
  description: 'A JIT tensor compiler',
  libraries: ['-L${libdir}', '-lkiln'], # It is only shared, so its own dependencies stay private.
)

cmake_directory = get_option('libdir') / 'cmake/kiln'
foreach name : ['kiln-config.cmake', 'kiln-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'version': meson.project_version(),
      'includedir_from_libdir': path_to_prefix['libdir'] / get_option('includedir'),
    },
    install_dir: cmake_directory,
    install_tag: 'devel',
  )
endforeach
