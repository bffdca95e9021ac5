test_support_library = static_library('test_support',
  'adapter.cpp', 'adapter_test.cpp', 'background_call.cpp', 'buffer.cpp', 'check.cpp', 'child.cpp',
  'endpoint.cpp', 'evd.cpp', 'expected_skips.cpp', 'handle.cpp', 'held_call.cpp', 'names.cpp', 'pair.cpp',
  'timing.cpp', 'process.cpp', 'remote_peer.cpp', 'rounds.cpp',
  include_directories: root_include,
  dependencies: [dat_headers, gtest_dep],
  override_options: ['optimization=0'])

test_support_without_main = declare_dependency(
  link_with: test_support_library,
  # It is the libraries that UBSan is to check. In the tests it would double the time to build.
  compile_args: '-fno-sanitize=undefined',
  include_directories: root_include,
  dependencies: [dat_dep, gtest_dep, threads])

test_support = declare_dependency(
  link_with: static_library('test_support_main', 'main.cpp',
    dependencies: test_support_without_main, override_options: ['optimization=0']),
  dependencies: test_support_without_main)
