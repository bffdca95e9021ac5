test('address',
  executable('address', 'address_test.cpp', 'interface_test.cpp',
    dependencies: [gtest_dep, dapl_base, dl], override_options: test_options),
  protocol: 'gtest', suite: 'host', timeout: 60)
