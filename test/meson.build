# A test's suite says where it runs, and from which command on:
#   scripts/test
#     host       on this machine; in CI also under the sanitizers
#     system     on this machine, using Debian's programs or an installed tree
#     lab_quick  in the one guest of the default run, which has soft-RoCE
#   scripts/test --all
#     lab        in a guest. It may follow other tests there, but only those that left the guest as it was
#     lab_pair   on each of two guests
#   .ci/run
#     cost       on this machine, on the default build: counts that depend on the compiler
#     lab_cost   the same in a guest
#   .ci/run long
#     lab_long   in a guest
# A guest's test runs under AddressSanitizer too if it is also in lab_sanitized, and under ThreadSanitizer if in
# lab_tsan. Give a GoogleTest program `protocol: 'gtest'`, and a script that uses checks.sh `protocol: 'tap'`.
host_suites = ['host', 'system', 'cost']
lab_suites = ['lab_quick', 'lab', 'lab_cost', 'lab_long']
in_lab = find_program('in-lab')
add_test_setup('host', exe_wrapper: [find_program('on-host'), run], exclude_suites: lab_suites + ['lab_pair'],
  is_default: true)
# Meson's timeout ends a guest that hangs.
lab_environment = {'LAB_TIMEOUT': '86400'}
# The second is for scripts/run-tests, which needs separate logs of the two.
foreach setup : ['lab', 'lab_quick']
  add_test_setup(setup, exe_wrapper: [in_lab, run], env: lab_environment, exclude_suites: host_suites + ['lab_pair'])
endforeach
add_test_setup('lab_pair', exe_wrapper: [in_lab, '--pair', run], env: lab_environment,
  exclude_suites: host_suites + lab_suites)

# For override_options: tests take longer to optimise than to run.
test_options = ['optimization=0']
gtest_dep = dependency('gtest', main: true, required: get_option('tests').enabled())
if not gtest_dep.found()
  warning('GoogleTest is missing, so datconform and the tests are not built')
  subdir_done()
endif
if not cpp.has_header_symbol('malloc.h', 'mallinfo2')
  gtest_dep = declare_dependency(dependencies: gtest_dep,
    compile_args: ['-include', meson.project_source_root() / 'test/support/old_glibc.h'])
endif

python = find_program('python3')

subdir('support')
subdir('conformance')
# A package needs no more than that.
if get_option('tests').disabled()
  subdir_done()
endif

test('models', find_program('model-check'), protocol: 'tap', suite: 'system', timeout: 120)

subdir('skips')
subdir('abi')
subdir('registry')
subdir('dat1')
subdir('datinfo')
subdir('status')
subdir('docs')
subdir('examples')
subdir('interop')
subdir('packaging')
subdir('cost')
subdir('core')
subdir('soft')
subdir('cm')
subdir('reliability')
subdir('verbs')
subdir('address')
subdir('sanitized')
