boost = dependency('boost', version: '>= 1.74', include_type: 'system')

dapl_includes = declare_dependency(include_directories: root_include,
                                   dependencies: [dat_headers, boost, threads])

# For the code that posts and polls. Calls into other libraries take one jump, not two; and two neighbouring
# counters are not packed into a vector, which takes three times the instructions.
transfer_args = ['-fno-plt', '-fno-tree-slp-vectorize']

# What a provider builds on. Unit tests can link this without the DAT objects.
libdapl_base = static_library('dapl_base',
  'base/descriptor.cpp',
  'base/error.cpp',
  'base/identity.cpp',
  'base/limits.cpp',
  'base/log.cpp',
  'base/log_line.cpp',
  'base/log_repeats.cpp',
  'base/settings.cpp',
  'loop/bias.cpp',
  'loop/event_thread.cpp',
  'loop/lane.cpp',
  'loop/lock.cpp',
  'loop/loop.cpp',
  'loop/thread_start.cpp',
  'net/address.cpp',
  'net/interface.cpp',
  'net/link.cpp',
  'net/network_fault.cpp',
  'net/socket.cpp',
  dependencies: dapl_includes,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
dapl_base = declare_dependency(link_with: libdapl_base, dependencies: dapl_includes)

libdapl_core = static_library('dapl_core',
  'adapter/adapter.cpp',
  'adapter/attributes.cpp',
  'api/call.cpp',
  'api/counters.cpp',
  'api/dispatch.cpp',
  'api/extension.cpp',
  'api/open_adapter.cpp',
  'api/provider.cpp',
  'endpoint/completion.cpp',
  'endpoint/configuration.cpp',
  'endpoint/connect_attempt.cpp',
  'endpoint/connect_calls.cpp',
  'endpoint/connection.cpp',
  'endpoint/connection_state.cpp',
  'endpoint/datagrams.cpp',
  'endpoint/endpoint.cpp',
  'endpoint/post.cpp',
  'endpoint/rmr.cpp',
  'endpoint/srq.cpp',
  'endpoint/srq_share.cpp',
  'event/async_evd.cpp',
  'event/cno.cpp',
  'event/completion_poller.cpp',
  'event/evd.cpp',
  'event/evd_wait.cpp',
  'event/operation.cpp',
  'event/proxy_agent.cpp',
  'event/waiter.cpp',
  'listener/connection_request.cpp',
  'listener/service_point.cpp',
  'memory/lmr.cpp',
  'memory/zone.cpp',
  'object/handle.cpp',
  'status/snapshot_taker.cpp',
  'status/status_socket.cpp',
  throw_storage,
  cpp_args: transfer_args,
  dependencies: dapl_includes,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
# Whole, because nothing in a provider refers to the entry points.
dapl_core = declare_dependency(link_whole: libdapl_core, dependencies: dapl_base)

# Keyword arguments of a provider's shared_library(), by the symbol version that it exports.
provider = {}
foreach symbol_version : ['DAPL_CMA_2.0', 'DAPL_SCM_2.0', 'DAPL_OCM_2.0', 'DAPL_SOFT_2.0']
  exports = configure_file(input: 'provider.map.in', output: symbol_version + '.map',
                           configuration: {'VERSION': symbol_version})
  provider += {symbol_version: {
    # nodelete: handles and dispatch tables must stay readable after the last adapter has closed.
    'link_args': library_link_args + ['-Wl,-z,nodelete',
      '-Wl,--version-script=' + meson.current_build_dir() / symbol_version + '.map'],
    'link_depends': exports,
    'gnu_symbol_visibility': 'inlineshidden',
    'version': '2.0.0',
    'install': true}}
endforeach
provider_libraries = []
