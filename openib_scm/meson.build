scm_address_sources = files('adapter_address.cpp')

scm_exports = configure_file(input: provider_map, output: 'exports.map',
  configuration: {'VERSION': 'DAPL_SCM_2.0'})
libdaploscm = shared_library('daploscm',
  scm_address_sources,
  'connection.cpp',
  'incoming.cpp',
  'link.cpp',
  'manager.cpp',
  'outgoing.cpp',
  'service_point.cpp',
  dependencies: [openib_handshake, dat_dep],
  link_args: provider_link_args + ['-Wl,--version-script=' + meson.current_build_dir() / 'exports.map'],
  link_depends: scm_exports,
  gnu_symbol_visibility: 'inlineshidden',
  version: '2.0.0',
  install: true)
provider_libraries += libdaploscm
