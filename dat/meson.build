dat_headers = declare_dependency(include_directories: include_directories('include'))
install_subdir('include/dat2', install_dir: get_option('includedir'))

shipped_conf = meson.project_source_root() / 'dat.conf'
installed_conf = get_option('prefix') / get_option('sysconfdir') / 'dat.conf'
# Only as an example: under its real name it would shadow the site's own entries.
install_data(shipped_conf, rename: 'dat.conf.example', install_dir: get_option('sysconfdir'))
conf_moves = movable and not fs.is_absolute(get_option('sysconfdir'))
configure_file(input: 'build_config.h.in', output: 'build_config.h', configuration: {
  'conf_path': installed_conf,
  'tree_libdir': conf_moves ? '/' + get_option('libdir') : '',
  'tree_sysconfdir': conf_moves ? '/' + get_option('sysconfdir') : '',
  'shipped_conf': fs.read(shipped_conf)})

# Reading dat.conf stands alone, for datinfo and the tests.
dat_conf_parser_sources = files('conf_parser.cpp')
dat_conf = declare_dependency(
  link_with: static_library('dat_conf', dat_conf_parser_sources, 'conf_file.cpp', 'install_tree.cpp',
    'known_providers.cpp',
    include_directories: root_include, dependencies: dat_headers, pic: true),
  include_directories: root_include, dependencies: dat_headers)

throw_storage = files('throw_storage.cpp')
dl = cpp.find_library('dl', required: false)
# nodelete: providers, their handles and our fork handlers outlive a consumer's dlclose.
libdat2 = shared_library('dat2',
  'adapter_table.cpp', 'catalog.cpp', 'dispatch.cpp', 'launcher.cpp', 'listing.cpp', 'log.cpp',
  'open_failure.cpp', 'provider_library.cpp', 'registry.cpp', 'registry_calls.cpp', 'strerror.cpp', throw_storage,
  '../dapl/base/log_line.cpp',
  dependencies: [dat_conf, dl, threads],
  cpp_args: '-fno-semantic-interposition',
  link_args: library_link_args + ['-Wl,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'libdat2.map'],
  link_depends: 'libdat2.map',
  version: '2.0.0', soversion: '2', install: true)
dat_dep = declare_dependency(link_with: libdat2, dependencies: dat_headers)

subdir('man')
