# The operation protocol needs no socket and no thread, and the rings work without them, so the fuzzers
# build these by themselves.
soft_protocol_sources = files(
  'memory/key_table.cpp',
  'memory/mapping.cpp',
  'protocol/receives.cpp',
  'protocol/requester.cpp',
  'protocol/responder.cpp',
  'protocol/segments.cpp',
  'protocol/transport.cpp')
soft_ring_sources = files(
  'shm/bulk_copier.cpp',
  'shm/page_reclaimer.cpp',
  'shm/poller_table.cpp',
  'shm/ring_channel.cpp')
# A test can give these a clock of its own.
soft_poller_sources = files(
  'poll/ring_poller.cpp',
  'poll/ring_sender.cpp',
  'poll/socket_poller.cpp',
  'tcp/silence_check.cpp',
  'tcp/socket_set.cpp',
  'tcp/tcp_channel.cpp')

# With these, a test can play the peer.
soft_message_sources = files('cm/message.cpp', 'cm/local_socket.cpp')

libdaplsoft = shared_library('daplsoft',
  soft_protocol_sources, soft_ring_sources, soft_poller_sources, soft_message_sources,
  'backend.cpp',
  'cm/active_connection.cpp',
  'cm/connection.cpp',
  'cm/descriptor_backlog.cpp',
  'cm/host_mark.cpp',
  'cm/listener.cpp',
  'cm/manager.cpp',
  'cm/passive_connection.cpp',
  'cm/peer_user.cpp',
  'device/adapter_state.cpp',
  'device/device.cpp',
  'device/queue_pair.cpp',
  'device/shared_queue.cpp',
  'memory/objects.cpp',
  'poll/poll_group.cpp',
  dependencies: [dapl_core, dat_dep],
  cpp_args: transfer_args,
  override_options: ['unity=on', 'unity_size=100'],  # so that a post or a poll is inlined across files
  kwargs: provider['DAPL_SOFT_2.0'])
provider_libraries += libdaplsoft
