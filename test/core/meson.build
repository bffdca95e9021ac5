test('core', executable('core', 'lock_test.cpp', 'socket_test.cpp', 'timer_test.cpp',
                        dependencies: [dapl_base, test_support], override_options: test_options),
  protocol: 'gtest', suite: 'host')
