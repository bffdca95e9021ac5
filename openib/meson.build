subdir('verbs')
subdir('cm')
subdir('handshake')

libdaplofa = shared_library('daplofa', openib_cm_sources,
  dependencies: [openib_handshake, dat_dep, rdmacm],
  kwargs: provider['DAPL_CMA_2.0'])
provider_libraries += libdaplofa
