# The part that needs no device, for the simulation and the fuzzer.
ucm_machine_sources = files('machine.cpp', 'recent_set.cpp', 'ud_address.cpp')

libdaploucm = shared_library('daploucm',
  ucm_machine_sources,
  'active_connection.cpp',
  'connection.cpp',
  'passive_connection.cpp',
  'ud_queue.cpp',
  'manager.cpp',
  'ud_transport.cpp',
  dependencies: [openib_handshake, dat_dep],
  kwargs: provider['DAPL_OCM_2.0'])
provider_libraries += libdaploucm
