openib_cm_sources = files(
  'active_link.cpp',
  'backend.cpp',
  'channel.cpp',
  'home.cpp',
  'link.cpp',
  'passive_link.cpp')
