test('expected-skips', find_program('skips-check'),
  args: executable('sample', 'sample.cpp', dependencies: test_support, override_options: test_options),
  protocol: 'tap', suite: 'system', timeout: 60)
