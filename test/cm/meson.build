if not have_verbs
  subdir_done()
endif

# With dapl_base, all that fuzz/cm_message.cpp needs.
cm_simulation_sources = files('simulation.cpp') + handshake_codec_sources + ucm_machine_sources

test('cm-protocol',
  executable('cm_protocol', 'format_test.cpp', 'machine_test.cpp', cm_simulation_sources,
    dependencies: [gtest_dep, dapl_base], override_options: test_options),
  protocol: 'gtest', suite: 'host', timeout: 300)

verbs_stand_in = shared_library('verbs_stand_in', 'stand_in.cpp',
  include_directories: root_include, dependencies: [ibverbs, dl], override_options: test_options)

test('cm-providers',
  executable('cm_providers', 'datagram_cm_test.cpp', 'fabric_test.cpp', 'socket_peer_test.cpp',
    link_with: verbs_stand_in, dependencies: [test_support, ibverbs], override_options: test_options),
  depends: provider_libraries, protocol: 'gtest', suite: ['lab', 'lab_sanitized'], timeout: 600)

# The stand-in lets Debian's UD CM connect, which it cannot do on RoCE.
# Debian's socket CM fails dtestcm and dtestx_ud even against itself.
foreach cm, checks : {'scm': ['dtest'], 'ucm': ['dtest', 'dtestcm', 'dtestx_ud']}
  foreach side : ['server', 'client']
    test('debian-@0@-@1@-infiniband'.format(side, cm), tools_check,
      args: ['--' + side, 'debian/debian', meson.project_build_root(), 'lab-' + cm, checks],
      env: {'CHECK_PRELOAD': verbs_stand_in.full_path()},
      depends: [listen_gate, libdat2, provider_libraries, verbs_stand_in], protocol: 'tap', suite: 'lab', timeout: 600)
  endforeach
endforeach

test('same-as-ofa-dapl', find_program('../interop/same_as_ofa_dapl.py'),
  args: [executable('observer', '../interop/observer.cpp', dependencies: dat_dep, override_options: test_options),
         verbs_stand_in],
  depends: provider_libraries, protocol: 'tap', suite: 'lab', timeout: 600)

# Between two guests the next hop has to be found: by ARP, and for Debian's GID 0 by neighbour discovery.
foreach name, run_with : {
  'scm-datagrams': [[], 'lab-scm', 'dtestx_ud'],
  'ucm-datagrams': [[], 'lab-ucm', 'dtestx_ud'],
  'debian-server': [['--server', 'debian/debian'], 'lab-scm', 'dtest'],
  'debian-client': [['--client', 'debian/debian'], 'lab-scm', 'dtest'],
}
  test('two-guests-' + name, tools_check, args: [run_with[0], meson.project_build_root(), run_with[1], run_with[2]],
    depends: [listen_gate, libdat2, provider_libraries], protocol: 'tap', suite: 'lab_pair', timeout: 600)
endforeach

if is_variable('workload')
  test('cost-lab-ucm', find_program('env'),
    args: ['LD_PRELOAD=' + verbs_stand_in.full_path(), files('../cost/against_dapl.py'), workload, 'lab-ucm'],
    depends: [libdat2, provider_libraries, verbs_stand_in], suite: 'lab_cost', timeout: 600)
endif
