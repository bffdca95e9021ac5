reliability_common = files('holdings.cpp')
# Sanitizers call these functions before they are ready to run instrumented code.
interposer = static_library('interposer', 'interposer.c',
  include_directories: root_include, override_options: ['b_sanitize=none'])

reliability_programs = {
  'reliability': executable('reliability', reliability_common,
    'checked_end.cpp', 'race_test.cpp', 'failing_peer_test.cpp', 'fairness_test.cpp', 'soak_test.cpp',
    dependencies: [test_support, cpp.find_library('rt', required: false)],
    override_options: test_options),
  'failing-steps': executable('failing_steps', reliability_common,
    'allocator.cpp', 'life.cpp', 'failing_step_test.cpp',
    link_whole: interposer,
    dependencies: [test_support, cpp.find_library('dl', required: false)],
    export_dynamic: true,
    override_options: test_options),
}

foreach name, program : reliability_programs
  foreach adapter : ['ofa-v2-soft', 'ofa-v2-soft-tcp']
    test(name + '-' + adapter, program, env: {'DAT_TEST_ADAPTERS': adapter},
      protocol: 'gtest', suite: 'host', timeout: 300)
  endforeach
  foreach adapter : have_verbs ? ['lab-cma', 'lab-scm', 'lab-ucm'] : []
    test(name + '-' + adapter, program, env: {'DAT_TEST_ADAPTERS': adapter},
      protocol: 'gtest', suite: 'lab', timeout: 300)
  endforeach
endforeach
