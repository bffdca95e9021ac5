status_test = executable('status_test', 'log_test.cpp', 'status_test.cpp',
  dependencies: [test_support, datinfo_status, dapl_base], override_options: test_options)
job_test = [files('job_test.py'), datinfo,
  executable('rank', 'rank.cpp', dependencies: datperf_parts, override_options: test_options),
  executable('try_connect', 'try_connect.cpp', dependencies: dapl_base, override_options: test_options)]
test('job', python, args: job_test + ['Reports', 'Verdicts', 'Causes'],
  depends: provider_libraries, suite: 'system', timeout: 300)
test('status', status_test, env: {'DAT_TEST_ADAPTERS': 'ofa-v2-soft,ofa-v2-soft-tcp'},
  depends: provider_libraries, protocol: 'gtest', suite: 'host', timeout: 300)
if have_verbs
  test('status-verbs', status_test, env: {'DAT_TEST_ADAPTERS': 'lab-cma'},
    depends: provider_libraries, protocol: 'gtest', suite: 'lab', timeout: 300)
  test('job-verbs', python, args: job_test + ['Lab'], depends: provider_libraries, suite: 'lab', timeout: 300)
endif
