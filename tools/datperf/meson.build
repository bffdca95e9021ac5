datperf_dependencies = [dat_dep, dependency('fmt')]

# Shared with the programs of test/cost.
datperf_parts = declare_dependency(
  link_with: static_library('datperf-parts', 'adapter.cpp', 'error.cpp', 'process.cpp',
    include_directories: root_include, dependencies: datperf_dependencies),
  include_directories: root_include,
  dependencies: datperf_dependencies)

datperf = executable('datperf',
  'client.cpp', 'connections.cpp', 'control.cpp', 'latency.cpp', 'main.cpp', 'options.cpp',
  'patience.cpp', 'report.cpp', 'server.cpp', 'side.cpp', 'stream.cpp', 'threads.cpp', 'verify.cpp',
  cpp_args: '-DDATPERF_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [datperf_parts, dependency('CLI11'), dependency('nlohmann_json'), threads],
  install_rpath: program_rpath, install: true)

install_man('datperf.1')
