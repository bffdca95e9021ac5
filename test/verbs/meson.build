if not have_verbs
  subdir_done()
endif

# export_dynamic lets the stand-in answer the providers' calls.
verbs_test = executable('verbs-test',
  'addresses_test.cpp',
  'events_test.cpp',
  'failing_calls_test.cpp',
  'fast_path_test.cpp',
  'fixtures.cpp',
  'fork_test.cpp',
  'held_calls_test.cpp',
  'iwarp_test.cpp',
  'lossy_link_test.cpp',
  'odd_devices_test.cpp',
  'rdma_cm_test.cpp',
  'real_faults_test.cpp',
  'silent_host_test.cpp',
  'stand_in.cpp',
  'stand_in_calls.cpp',
  'two_guests.cpp',
  dependencies: [test_support, ibverbs, rdmacm, dl],
  export_dynamic: true,
  override_options: test_options)

verbs_conf = meson.current_source_dir() / 'dat.conf'
foreach adapter : ['lab-cma', 'lab-scm', 'lab-ucm']
  test('verbs-' + adapter, verbs_test,
    args: '--gtest_filter=*/' + adapter.underscorify() + '-*LossyLink*:*SilentHost*:*Vlans*',
    env: {'DAT_OVERRIDE': verbs_conf}, protocol: 'gtest', suite: ['lab', 'lab_sanitized'], timeout: 600)
endforeach
test('verbs-device-removal', verbs_test, args: '--gtest_filter=DeviceRemoval.*',
  protocol: 'gtest', suite: ['lab', 'lab_sanitized'], timeout: 120)
test('verbs-lossy-link', verbs_test, args: '--gtest_filter=*LossyLink*',
  protocol: 'gtest', suite: 'lab_pair', timeout: 600)
test('verbs-silent-host', verbs_test, args: '--gtest_filter=*SilentHost*',
  protocol: 'gtest', suite: 'lab_pair', timeout: 300)
test('verbs-vlans', verbs_test, args: '--gtest_filter=*Vlans*', protocol: 'gtest', suite: 'lab_pair', timeout: 300)
test('verbs-iwarp', verbs_test, args: '--gtest_filter=Iwarp.*',
  env: {'LAB_DEVICE': 'siw'}, protocol: 'gtest', suite: ['lab', 'lab_sanitized'], timeout: 600)

subdir('drivers')
