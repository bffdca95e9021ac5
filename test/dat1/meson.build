dat12_test = executable('dat12_test', 'endpoint_test.cpp', 'object_test.cpp',
  include_directories: root_include, dependencies: [dat1_dep, gtest_dep, threads], override_options: test_options)
test('dat12', dat12_test, env: {'DAT_TEST_ADAPTERS': 'ofa-v2-soft,ofa-v2-soft-tcp'},
  depends: provider_libraries, protocol: 'gtest', suite: 'host', timeout: 300)
if have_verbs
  test('dat12-verbs', dat12_test, args: '--gtest_filter=-Unpinned.*',
    env: {'DAT_TEST_ADAPTERS': 'OpenIB-cma,OpenIB-scm', 'DAT_OVERRIDE': meson.current_source_dir() / 'lab.conf'},
    depends: provider_libraries, protocol: 'gtest', suite: 'lab', timeout: 300)
endif

dat12_plugin = shared_library('uses_dat12', 'plugin.c', dependencies: dat1_dep,
  c_args: ['-DHEADER=<dat/udat.h>', '-DUSE=use_dat12'])
dat20_plugin = shared_library('uses_dat20', 'plugin.c', dependencies: dat_dep,
  c_args: ['-DHEADER=<dat2/udat.h>', '-DUSE=use_dat20'])
test('dat12-library', python,
  args: [files('library_test.py'), libdat1, libdat2, dat12_test, stub_provider, dat12_plugin, dat20_plugin,
    executable('linked_12_first', 'linked_with_both.c', link_with: [dat12_plugin, dat20_plugin]),
    executable('linked_20_first', 'linked_with_both.c', link_with: [dat20_plugin, dat12_plugin])],
  depends: provider_libraries, suite: 'system', timeout: 300)
