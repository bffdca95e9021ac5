boost = dependency('boost', version: '>= 1.74', include_type: 'system')

dapl_includes = declare_dependency(include_directories: root_include,
                                   dependencies: [dat_headers, boost, threads])

# What a provider builds on. Unit tests can link this without the DAT objects.
libdapl_base = static_library('dapl_base',
  'base/descriptor.cpp',
  'base/error.cpp',
  'base/log.cpp',
  'base/settings.cpp',
  'loop/adapter_lock.cpp',
  'loop/event_thread.cpp',
  'loop/loop.cpp',
  'net/address.cpp',
  'net/socket.cpp',
  dependencies: dapl_includes,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
dapl_base = declare_dependency(link_with: libdapl_base, dependencies: dapl_includes)

version = meson.project_version().split('.')
libdapl_core = static_library('dapl_core',
  'adapter/adapter.cpp',
  'adapter/attributes.cpp',
  'api/call.cpp',
  'api/counters.cpp',
  'api/dispatch.cpp',
  'api/extension.cpp',
  'api/provider.cpp',
  'endpoint/completion.cpp',
  'endpoint/configuration.cpp',
  'endpoint/connection.cpp',
  'endpoint/datagrams.cpp',
  'endpoint/endpoint.cpp',
  'endpoint/post.cpp',
  'endpoint/srq.cpp',
  'endpoint/work.cpp',
  'event/cno.cpp',
  'event/evd.cpp',
  'event/evd_wait.cpp',
  'event/running_agent.cpp',
  'event/waiter.cpp',
  'listener/connection_request.cpp',
  'listener/service_point.cpp',
  'memory/lmr.cpp',
  'memory/rmr.cpp',
  'memory/zone.cpp',
  'object/handle.cpp',
  throw_storage,
  cpp_args: ['-DUDAPL_VERSION_MAJOR=' + version[0], '-DUDAPL_VERSION_MINOR=' + version[1],
             # Packing two stores into one vector store lengthens every post and dequeue.
             '-fno-tree-slp-vectorize'],
  dependencies: dapl_includes,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
# Whole, because nothing in a provider refers to the entry points.
dapl_core = declare_dependency(link_whole: libdapl_core, dependencies: dapl_base)

# Handles and dispatch tables must stay readable after the last adapter has closed.
provider_link_args = library_link_args + ['-Wl,-z,nodelete']
provider_libraries = []

# A provider sets VERSION to its symbol version:
#   configure_file(input: provider_map, output: 'exports.map', configuration: {'VERSION': 'DAPL_CMA_2.0'})
provider_map = files('provider.map.in')
