# Loaded into, or run by, the tests of process_test.cpp.
unsanitized = ['b_sanitize=none']
installed_helper = {'install': get_option('conformance'), 'install_dir': get_option('libdir') / 'udapl'}
conformance_guests = [
  shared_module('old_malloc', 'guests/old_malloc.c', c_args: '-fno-builtin', override_options: unsanitized,
    kwargs: installed_helper),
  shared_module('stepping_clock', 'guests/stepping_clock.c', override_options: unsanitized, kwargs: installed_helper),
  executable('plugin_host', 'guests/plugin_host.c',
    dependencies: [dat_headers, cpp.find_library('dl', required: false)],
    install_rpath: in_usr ? '' : '$ORIGIN/..', kwargs: installed_helper),
]

conformance = executable('conformance',
  'adapter_test.cpp', 'attributes_test.cpp',
  'registry_test.cpp', 'entry_test.cpp', 'handle_test.cpp', 'memory_test.cpp',
  'window_test.cpp', 'evd_test.cpp', 'wait_test.cpp', 'cno_test.cpp', 'endpoint_test.cpp',
  'service_point_test.cpp', 'connect_test.cpp', 'disconnect_test.cpp', 'send_test.cpp', 'rdma_test.cpp',
  'srq_test.cpp', 'extension_test.cpp', 'datagram_test.cpp', 'limits_test.cpp', 'lifetime_test.cpp',
  'process_test.cpp', 'fork_test.cpp', 'descriptor_test.cpp', 'mpi_test.cpp', 'parallel_test.cpp',
  'early_and_late_test.cpp', 'site_test.cpp', 'model_test.cpp', 'injected_clock.cpp',
  'completeness_test.cpp',  # last
  dependencies: [test_support, dat_conf, dl],
  link_depends: conformance_guests,
  override_options: test_options)

datconform = executable('datconform', 'datconform.cpp',
  objects: conformance.extract_all_objects(recursive: false),
  dependencies: [test_support_without_main, dat_conf, dl],
  override_options: test_options,
  install: get_option('conformance'), install_rpath: program_rpath)
if get_option('conformance')
  install_man('datconform.1')
endif
test('datconform', find_program('datconform-check'), args: datconform, depends: provider_libraries,
  protocol: 'tap', suite: 'system', timeout: 120)

foreach adapter : ['ofa-v2-soft', 'ofa-v2-soft-tcp']
  test('conformance-' + adapter, conformance, env: {'DAT_TEST_ADAPTERS': adapter},
    protocol: 'gtest', suite: 'host', timeout: 300, priority: 10)
endforeach
if not have_verbs
  subdir_done()
endif

# The verbs providers differ only in how they connect. So one of them runs everything, and the others leave
# the tests of the device that they share to the long run.
device_tests = []
foreach fixture : ['Atomics', 'Cnos', 'Completeness', 'Counters', 'Endpoints', 'Evds', 'Handles', 'ImmediateData',
                   'InAProcess', 'Limits', 'Rdma', 'Regions', 'Registry', 'Sends', 'SharedQueues', 'Waits',
                   'Windows', 'Zones']
  device_tests += 'On/@0@.*'.format(fixture)
endforeach

device_tests += ['On/AtASite.AStackLimit*', 'On/AtASite.ALogThat*', 'On/AtASite.APolling*']

# Starting a process under AddressSanitizer takes a guest seconds. So there the tests of a process's set-up, and
# those of sheer size, are left to the software provider.
too_slow = []
if get_option('b_sanitize').contains('address')
  foreach pattern : ['AtASite.*', 'InAProcess.*', 'Entries.*', 'Descriptors.*', 'ForkedChildren.*', 'Footprint.*',
                     'Limits.QueueDepth*', 'Datagrams.MemoryStaysFlat*', 'NetPipe.Fills*']
    too_slow += 'On/' + pattern
  endforeach
endif

test('conformance-lab-scm', conformance,
  env: {'DAT_TEST_ADAPTERS': 'lab-scm', 'GTEST_FILTER': too_slow.length() == 0 ? '*' : '-' + ':'.join(too_slow)},
  protocol: 'gtest', suite: ['lab_quick', 'lab_sanitized'], timeout: 900, priority: 10)
test('connect-lab-cma-ucm', conformance,
  env: {'DAT_TEST_ADAPTERS': 'lab-cma,lab-ucm',
        'GTEST_FILTER': 'On/Connecting.PassesThrough*:On/Connecting.Carries*:On/Connecting.ADuplicate*'},
  protocol: 'gtest', suite: 'lab_quick', timeout: 300, priority: 20)
foreach adapter : ['lab-cma', 'lab-ucm']
  test('conformance-' + adapter, conformance,
    env: {'DAT_TEST_ADAPTERS': adapter, 'GTEST_FILTER': '-' + ':'.join(device_tests + too_slow)},
    protocol: 'gtest', suite: ['lab', 'lab_sanitized'], timeout: 900, priority: 5)
  test('conformance-whole-' + adapter, conformance, env: {'DAT_TEST_ADAPTERS': adapter},
    protocol: 'gtest', suite: 'lab_long', timeout: 900)
endforeach

test('conformance-siw', conformance, env: {'DAT_TEST_ADAPTERS': 'lab-cma', 'LAB_DEVICE': 'siw', 'DAT_TEST_PROFILE': 'siw'},
  protocol: 'gtest', suite: 'lab', timeout: 900, priority: 10)
test('conformance-linux-6.12', conformance, env: {'DAT_TEST_ADAPTERS': 'lab-cma', 'LAB_KERNEL': '6.12'},
  protocol: 'gtest', suite: 'lab_long', timeout: 900)
