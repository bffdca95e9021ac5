status_test = executable('status_test', 'status_test.cpp', status_summary,
  meson.project_source_root() / 'tools/datinfo/running_process.cpp',
  dependencies: [test_support, dependency('fmt')], override_options: test_options)
test('status', status_test, env: {'DAT_TEST_ADAPTERS': 'ofa-v2-soft,ofa-v2-soft-tcp'},
  depends: provider_libraries, protocol: 'gtest', suite: 'host', timeout: 300)
if have_verbs
  test('status-verbs', status_test, env: {'DAT_TEST_ADAPTERS': 'lab-cma'},
    depends: provider_libraries, protocol: 'gtest', suite: 'lab', timeout: 300)
endif
