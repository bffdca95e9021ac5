datperf_dependencies = [dat_dep, dependency('fmt')]

# Shared with the programs of test/cost.
datperf_parts = declare_dependency(
  link_with: static_library('datperf-parts', 'adapter.cpp', 'error.cpp', 'process.cpp',
    include_directories: root_include, dependencies: datperf_dependencies),
  include_directories: root_include,
  dependencies: datperf_dependencies)

# Nothing here is timed, and these two libraries are slow to optimise.
datperf_text = static_library('datperf-text', 'options.cpp', 'origin.cpp', 'report.cpp',
  cpp_args: '-DDATPERF_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [datperf_parts, dl, dependency('CLI11'), dependency('nlohmann_json')],
  override_options: ['optimization=0'])

datperf = executable('datperf',
  'atomics.cpp', 'client.cpp', 'connections.cpp', 'control.cpp', 'latency.cpp', 'main.cpp', 'patience.cpp',
  'server.cpp', 'side.cpp', 'stream.cpp', 'threads.cpp', 'verify.cpp',
  link_with: datperf_text,
  dependencies: [datperf_parts, threads],
  install_rpath: program_rpath, install: true)

install_man('datperf.1')
