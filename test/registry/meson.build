stub_provider = shared_module('stub_provider', 'stub_provider.cpp',
  include_directories: root_include, dependencies: dat_headers, override_options: test_options)

test('registry',
  executable('registry_test',
    'conf_test.cpp', 'dispatch_test.cpp', 'harness.cpp', 'lifetime_test.cpp', 'listing_test.cpp',
    'lookup_test.cpp', 'open_failure_test.cpp',
    cpp_args: ['-DSTUB_LIBRARY="@0@"'.format(stub_provider.full_path()),
      '-DRELEASES="@0@"'.format(meson.current_source_dir() / 'releases')],
    dependencies: [test_support, dat_conf, dl], export_dynamic: true, override_options: test_options),
  depends: [stub_provider, libdaplsoft], protocol: 'gtest', suite: 'host', timeout: 300)

plugin_host = executable('plugin_host', 'plugin_host.c', dependencies: [dat_headers, dl, threads])
test('registry-library', python,
  args: [files('library_test.py'), meson.project_source_root(), libdat2, stub_provider, plugin_host,
    shared_module('failing_malloc', 'failing_malloc.c'), libdaplsoft],
  suite: 'system', timeout: 300)
