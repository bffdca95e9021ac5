if not have_verbs
  subdir_done()
endif

# With dapl_base, all that fuzz/cm_message.cpp needs.
cm_simulation_sources = files('simulation.cpp') + handshake_codec_sources + ucm_machine_sources

test('cm-protocol',
  executable('cm_protocol', 'format_test.cpp', 'machine_test.cpp', cm_simulation_sources, scm_address_sources,
    dependencies: [gtest_dep, dapl_base], override_options: test_options),
  suite: 'host', timeout: 300)

verbs_stand_in = shared_library('verbs_stand_in', 'stand_in.cpp',
  include_directories: root_include, dependencies: [ibverbs, dl], override_options: test_options)

test('cm-providers',
  executable('cm_providers', 'datagram_cm_test.cpp', 'fabric_test.cpp', 'socket_peer_test.cpp',
    link_with: verbs_stand_in, dependencies: [test_support, ibverbs], override_options: test_options),
  depends: provider_libraries, suite: ['lab', 'lab_sanitized'], timeout: 600)
