# The verbs providers under ThreadSanitizer. An emulated guest runs it about seven times slower than a plain
# build, so these are the tests in which a caller meets the event thread or another caller.
if not have_verbs or get_option('b_sanitize') != 'thread'
  subdir_done()
endif

connecting = 'On/Connecting.*:On/Disconnecting.*:On/Freeing.*'
waiting = 'On/Waits.*:On/Cnos.*'
foreach adapter, filter : {'lab-cma': connecting, 'lab-scm': connecting + ':' + waiting, 'lab-ucm': connecting}
  test('threads-conformance-' + adapter, conformance, args: '--gtest_filter=' + filter + '-*Storm*',
    env: {'DAT_TEST_ADAPTERS': adapter}, protocol: 'gtest', suite: 'lab_tsan', timeout: 900)
  test('threads-races-' + adapter, reliability_programs['reliability'], args: '--gtest_filter=On/Races.*',
    env: {'DAT_TEST_ADAPTERS': adapter}, protocol: 'gtest', suite: 'lab_tsan', timeout: 900)
endforeach
