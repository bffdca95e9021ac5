examples_test = [files('examples_test.py'), examples]
test('examples', python, args: examples_test, depends: provider_libraries,
  env: {'DAT_TEST_ADAPTERS': 'ofa-v2-soft,ofa-v2-soft-tcp'}, suite: 'host', timeout: 300)
test('examples-verbs', python, args: examples_test, depends: provider_libraries,
  env: {'DAT_TEST_ADAPTERS': 'lab-cma,lab-scm'}, suite: 'lab', timeout: 300)
