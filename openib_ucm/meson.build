# The part that needs no device, for the simulation and the fuzzer.
ucm_machine_sources = files('machine.cpp', 'recent_set.cpp', 'station.cpp')

ucm_exports = configure_file(input: provider_map, output: 'exports.map',
  configuration: {'VERSION': 'DAPL_OCM_2.0'})
libdaploucm = shared_library('daploucm',
  ucm_machine_sources,
  'connection.cpp',
  'mailbox.cpp',
  'manager.cpp',
  'messenger.cpp',
  dependencies: [openib_handshake, dat_dep],
  link_args: provider_link_args + ['-Wl,--version-script=' + meson.current_build_dir() / 'exports.map'],
  link_depends: ucm_exports,
  gnu_symbol_visibility: 'inlineshidden',
  version: '2.0.0',
  install: true)
provider_libraries += libdaploucm
