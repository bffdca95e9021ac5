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
  'shm/sweeper.cpp',
  'tcp/socket_set.cpp')

# With these, a test can play the peer.
soft_greeting_sources = files('cm/greeting.cpp', 'cm/local_socket.cpp')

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
  cpp_args: transfer_args,
  kwargs: provider['DAPL_SOFT_2.0'])
provider_libraries += libdaplsoft
