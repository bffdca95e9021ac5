libopenib_verbs = static_library('openib_verbs',
  'async_events.cpp',
  'completion_queue.cpp',
  'description.cpp',
  'device.cpp',
  'device_queue_pair.cpp',
  'memory.cpp',
  'owned.cpp',
  'port.cpp',
  'posting.cpp',
  'shared_queue.cpp',
  cpp_args: transfer_args,
  dependencies: [dapl_includes, ibverbs],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)

openib_verbs = declare_dependency(link_with: libopenib_verbs, dependencies: [dapl_core, ibverbs, cpp.find_library('dl', required: false)])
