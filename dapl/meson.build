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

dapl_core = dapl_base

# Handles and dispatch tables must stay readable after the last adapter has closed.
provider_link_args = library_link_args + ['-Wl,-z,nodelete']
provider_libraries = []

# A provider sets VERSION to its symbol version:
#   configure_file(input: provider_map, output: 'exports.map', configuration: {'VERSION': 'DAPL_CMA_2.0'})
provider_map = files('provider.map.in')
