openib_cm_sources = files(
  '../handshake/gid.cpp',
  '../handshake/neighbour_search.cpp',
  '../handshake/neighbours.cpp',
  'active_link.cpp',
  'backend.cpp',
  'channel.cpp',
  'home.cpp',
  'link.cpp',
  'passive_link.cpp')
