driver_profile = shared_library('driver_profile', 'profile_calls.cpp',
  include_directories: root_include, dependencies: [ibverbs, dl, threads], override_options: test_options)

test('driver-profiles',
  executable('driver-test', 'profile_test.cpp',
    link_with: driver_profile, dependencies: [test_support, ibverbs], override_options: test_options),
  depends: provider_libraries, protocol: 'gtest', suite: ['lab', 'lab_sanitized'], timeout: 600)

# The conformance suite's tests of limits, posts, teardown and completion queues. Each run of the usual kind has
# the few that meet most of a driver's oddities.
profile_filters = {
  'lab': ['Limits.Segments*', 'Sends.Gather*', 'Sends.MayBeEmpty/*', 'Sends.Suppressed*', 'Rdma.Gathers*',
          'Rdma.AFenced*', 'Disconnecting.Flush*'],
  'lab_long': ['Limits.*', 'Sends.*', 'Rdma.*', 'Windows.*', 'SharedQueues.*', 'Disconnecting.*', 'Endpoints.*',
               'Evds.*', 'Footprint.*'],
}
foreach profile, device : {'mlx5': 'rxe', 'mlx4': 'rxe', 'irdma-e810': 'rxe', 'irdma-x722': 'siw', 'bnxt_re': 'rxe',
                           'cxgb4': 'siw', 'qedr': 'rxe', 'hns': 'rxe', 'hfi1': 'rxe'}
  foreach suite, patterns : profile_filters
    # Soft-RoCE does not keep the promise that mlx5 makes.
    test('conformance-' + (suite == 'lab' ? '' : 'more-') + profile, find_program('env'),
      args: ['LD_PRELOAD=' + driver_profile.full_path(), conformance],
      env: {'DAT_TEST_ADAPTERS': 'lab-cma', 'DAT_TEST_PROFILE': profile, 'LAB_DEVICE': device,
            'GTEST_FILTER': 'On/' + ':On/'.join(patterns) + '-*TheLastWord*'},
      depends: [driver_profile, provider_libraries], protocol: 'gtest', suite: suite, timeout: 900)
  endforeach
endforeach
