libdaploscm = shared_library('daploscm',
  'active_connection.cpp',
  'connection.cpp',
  'listener.cpp',
  'manager.cpp',
  'message_socket.cpp',
  'passive_connection.cpp',
  dependencies: [openib_handshake, dat_dep],
  kwargs: provider['DAPL_SCM_2.0'])
provider_libraries += libdaploscm
