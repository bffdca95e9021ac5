# The codec needs no verbs, so the fuzzer can build it by itself.
handshake_codec_sources = files('gid.cpp', 'message.cpp')

libopenib_handshake = static_library('openib_handshake',
  handshake_codec_sources,
  'fabric.cpp',
  'fabric_connection.cpp',
  'neighbour_search.cpp',
  'neighbours.cpp',
  'port_gids.cpp',
  dependencies: [dapl_includes, ibverbs],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
openib_handshake = declare_dependency(link_with: libopenib_handshake, dependencies: openib_verbs)
