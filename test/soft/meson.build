soft_test = executable('soft_test',
  'bad_peer_test.cpp',
  'copier_test.cpp',
  'load_test.cpp',
  'paths_test.cpp',
  'sandbox.cpp',
  'test_peer.cpp',
  soft_greeting_sources,
  meson.project_source_root() / 'soft/memory/mapping.cpp',
  cpp_args: '-DSOFT_TEST_DAT_CONF="@0@"'.format(meson.current_source_dir() / 'dat.conf'),
  dependencies: [test_support, dapl_base],
  override_options: test_options)
test('soft', soft_test, depends: libdaplsoft, suite: 'host', timeout: 600)
