subdir('verbs')
subdir('cm')
subdir('handshake')

daplofa_map = configure_file(input: provider_map, output: 'exports.map',
                             configuration: {'VERSION': 'DAPL_CMA_2.0'})
libdaplofa = shared_library('daplofa', openib_cm_sources,
  dependencies: [openib_verbs, dat_dep, rdmacm],
  link_args: provider_link_args + ['-Wl,--version-script=' + meson.current_build_dir() / 'exports.map'],
  link_depends: daplofa_map,
  gnu_symbol_visibility: 'inlineshidden',
  version: '2.0.0',
  install: true)
provider_libraries += libdaplofa
