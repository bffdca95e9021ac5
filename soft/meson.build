# The operation protocol needs no socket and no thread, and the rings work without them, so the fuzzers
# build these by themselves.
soft_protocol_sources = files(
  'memory/key_table.cpp',
  'memory/mapping.cpp',
  'protocol/link.cpp',
  'protocol/offer.cpp',
  'protocol/receives.cpp',
  'protocol/requester.cpp',
  'protocol/responder.cpp',
  'protocol/segments.cpp')
soft_ring_sources = files(
  'progress.cpp',
  'shm/bells.cpp',
  'shm/copier.cpp',
  'shm/gate.cpp',
  'shm/ring_channel.cpp',
  'tcp/socket_set.cpp')

# With these, a test can play the peer.
soft_greeting_sources = files('cm/greeting.cpp', 'cm/local_socket.cpp')

daplsoft_map = configure_file(input: provider_map, output: 'exports.map',
                              configuration: {'VERSION': 'DAPL_SOFT_2.0'})
libdaplsoft = shared_library('daplsoft', soft_protocol_sources, soft_ring_sources, soft_greeting_sources,
  'adapter.cpp',
  'cm/attempt.cpp',
  'cm/caller.cpp',
  'cm/handshake.cpp',
  'cm/manager.cpp',
  'device.cpp',
  'memory/objects.cpp',
  'queue_pair.cpp',
  'tcp/tcp_channel.cpp',
  dependencies: [dapl_core, dat_dep],
  link_args: provider_link_args + ['-Wl,--version-script=' + meson.current_build_dir() / 'exports.map'],
  link_depends: daplsoft_map,
  gnu_symbol_visibility: 'inlineshidden',
  version: '2.0.0',
  install: true)
provider_libraries += libdaplsoft
