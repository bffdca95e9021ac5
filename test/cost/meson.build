# For scripts/bench.
executable('machine-limits', 'machine_limits.cpp', dependencies: datperf_parts)

test('datperf', find_program('test_datperf.py'), args: [datperf, 'ofa-v2-soft'], suite: 'host', timeout: 300)

if not cpp.has_header('valgrind/callgrind.h')
  warning('Without valgrind the costs of a message and a connection are not checked.')
  subdir_done()
endif

subdir('verbs')

workload = executable('workload', 'workload.cpp', dependencies: [datperf_parts, threads])
test_message = find_program('test_message.py')
test('cost-message-soft', test_message, args: [workload, 'ofa-v2-soft', 'ofa-v2-soft-tcp'],
  suite: 'system', timeout: 300)
test('cost-steps-soft', find_program('test_steps.py'), args: workload, depends: [libdat2, libdaplsoft],
  suite: 'cost', timeout: 120)
if have_verbs
  test('cost-message-verbs', test_message, args: [workload, 'lab-scm'], suite: 'lab', timeout: 600)
  foreach adapter : ['lab-cma', 'lab-scm']
    test('cost-' + adapter, find_program('against_dapl.py'), args: [workload, adapter],
      depends: [libdat2, provider_libraries], suite: 'lab_cost', timeout: 600)
  endforeach
endif
