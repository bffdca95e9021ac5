scm_address_sources = files('adapter_address.cpp')

libdaploscm = shared_library('daploscm',
  scm_address_sources,
  'connection.cpp',
  'incoming.cpp',
  'link.cpp',
  'manager.cpp',
  'outgoing.cpp',
  'service_point.cpp',
  dependencies: [openib_handshake, dat_dep],
  kwargs: provider['DAPL_SCM_2.0'])
provider_libraries += libdaploscm
