openib_cm_sources = files(
  'active_connection.cpp',
  'bound_address.cpp',
  'connection.cpp',
  'ece.cpp',
  'event_channel.cpp',
  'listener.cpp',
  'manager.cpp',
  'passive_connection.cpp')
