dat1_headers = declare_dependency(include_directories: include_directories('include'))
install_subdir('include/dat', install_dir: get_option('includedir'))

# It needs the libdat2 that it was built with, which lies beside it.
libdat1 = shared_library('dat',
  'attributes.cpp', 'events.cpp', 'other_arguments.cpp', 'status.cpp', 'triplets.cpp', 'unchanged.cpp',
  include_directories: root_include,
  dependencies: [dat_dep, dl],
  gnu_symbol_visibility: 'hidden',
  link_args: library_link_args + ['-Wl,--version-script=' + meson.current_source_dir() / 'libdat.map'],
  link_depends: 'libdat.map',
  install_rpath: in_usr ? '' : '$ORIGIN',
  version: '1.0.2', soversion: '1', install: true)
dat1_dep = declare_dependency(link_with: libdat1, dependencies: dat1_headers)
