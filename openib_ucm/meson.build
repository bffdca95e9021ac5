# The part that needs no device, for the simulation and the fuzzer.
ucm_machine_sources = files('machine.cpp', 'recent_set.cpp', 'station.cpp')

libdaploucm = shared_library('daploucm',
  ucm_machine_sources,
  'connection.cpp',
  'mailbox.cpp',
  'manager.cpp',
  'messenger.cpp',
  dependencies: [openib_handshake, dat_dep],
  kwargs: provider['DAPL_OCM_2.0'])
provider_libraries += libdaploucm
