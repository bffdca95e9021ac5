# Loaded into, or run by, the tests of process_test.cpp.
unsanitized = ['b_sanitize=none']
conformance_guests = [
  shared_module('old_malloc', 'guests/old_malloc.c', c_args: '-fno-builtin', override_options: unsanitized),
  shared_module('stepping_clock', 'guests/stepping_clock.c', override_options: unsanitized),
  executable('plugin_host', 'guests/plugin_host.c',
    dependencies: [dat_headers, cpp.find_library('dl', required: false)]),
]

conformance = executable('conformance',
  'adapter_test.cpp', 'registry_test.cpp', 'entry_test.cpp', 'handle_test.cpp', 'memory_test.cpp',
  'window_test.cpp', 'evd_test.cpp', 'wait_test.cpp', 'cno_test.cpp', 'endpoint_test.cpp',
  'service_point_test.cpp', 'connect_test.cpp', 'disconnect_test.cpp', 'send_test.cpp', 'rdma_test.cpp',
  'srq_test.cpp', 'extension_test.cpp', 'datagram_test.cpp', 'limits_test.cpp', 'lifetime_test.cpp',
  'process_test.cpp', 'fork_test.cpp', 'descriptor_test.cpp', 'mpi_test.cpp',
  'completeness_test.cpp',  # last
  dependencies: [test_support, cpp.find_library('dl', required: false)],
  link_depends: conformance_guests,
  override_options: test_options)

foreach adapter : ['ofa-v2-soft', 'ofa-v2-soft-tcp']
  test('conformance-' + adapter, conformance, env: {'DAT_TEST_ADAPTERS': adapter}, suite: 'host', timeout: 300)
endforeach
test('conformance-rings-only', conformance, env: {'DAT_TEST_ADAPTERS': 'ofa-v2-soft', 'DAPL_SOFT_CROSS_COPY': '0'},
  suite: 'host', timeout: 300)
if have_verbs
  foreach adapter : ['lab-cma', 'lab-scm', 'lab-ucm']
    test('conformance-' + adapter, conformance, env: {'DAT_TEST_ADAPTERS': adapter}, suite: 'lab', timeout: 600)
  endforeach
endif
