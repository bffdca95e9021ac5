soft_test = executable('soft_test',
  'bad_peer_test.cpp',
  'burst_test.cpp',
  'channel_test.cpp',
  'direct_read_test.cpp',
  'hosts_test.cpp',
  'load_test.cpp',
  'paths_test.cpp',
  'progress_test.cpp',
  'sandbox.cpp',
  'test_peer.cpp',
  'wire_up_test.cpp',
  soft_greeting_sources,
  meson.project_source_root() / 'soft/memory/mapping.cpp',
  cpp_args: '-DSOFT_TEST_DAT_CONF="@0@"'.format(meson.current_source_dir() / 'dat.conf'),
  dependencies: [test_support, dapl_base],
  export_dynamic: true,  # its sched_yield counts the library's calls
  override_options: test_options)
test('soft', soft_test, depends: libdaplsoft, protocol: 'gtest', suite: 'host', timeout: 600)
test('soft-with-release', find_program('with-release'), args: [soft_test, '--gtest_filter=*/Release'],
  depends: libdaplsoft, suite: 'system', timeout: 600)
