listen_gate = shared_module('listen_gate', 'listen_gate.c', dependencies: dl)
tools_check = find_program('tools-check')

everywhere = ['dtest', 'dtest_poll', 'dtest_cno', 'dtest_last_byte', 'dtest_immediate', 'dtestx', 'dtestcm',
              'dapltest_limits']
# These pass along too little of a UD CM address.
by_ip_address = ['dtestsrq', 'dapltest_transaction', 'dapltest_performance']

# Name, suite, options, adapter, checks.
interop_runs = [
  ['tools-soft', 'system', [], 'ofa-v2-soft', everywhere + by_ip_address],
  ['tools-soft-tcp', 'system', [], 'ofa-v2-soft-tcp', everywhere + by_ip_address],
  ['debian-registry-soft', 'system', ['--server', 'debian/ours', '--client', 'debian/ours'], 'ofa-v2-soft',
   ['dtest', 'dtest_immediate', 'dapltest_limits']],
]
if have_verbs
  interop_runs += [
    ['tools-cma', 'lab', [], 'lab-cma', everywhere + by_ip_address],
    ['tools-scm', 'lab', [], 'lab-scm', everywhere + by_ip_address + ['dtestx_ud']],
    ['tools-ucm', 'lab', [], 'lab-ucm', everywhere + ['dtestx_ud']],
  ]
  foreach cm : ['cma', 'scm', 'ucm']
    interop_runs += [
      ['debian-registry-' + cm, 'lab', ['--server', 'debian/ours'], 'lab-' + cm, ['dtest']],
      ['two-guests-' + cm, 'lab_pair', [], 'lab-' + cm, ['dtest']],
    ]
  endforeach
  # Debian's UD CM cannot connect on RoCE.
  foreach cm : ['cma', 'scm']
    interop_runs += [
      ['debian-server-' + cm, 'lab', ['--server', 'debian/debian'], 'lab-' + cm, ['dtest']],
      ['debian-client-' + cm, 'lab', ['--client', 'debian/debian'], 'lab-' + cm, ['dtest']],
      ['debian-provider-' + cm, 'lab', ['--server', 'ours/debian', '--client', 'ours/debian'], 'lab-' + cm,
       ['dtest', 'dtest_immediate']],
    ]
  endforeach
endif

foreach row : interop_runs
  test(row[0], tools_check, args: [row[2], meson.project_build_root(), row[3], row[4]], suite: row[1],
    depends: [listen_gate, libdat2, provider_libraries], protocol: 'tap', timeout: 600)
endforeach

# These connect as soon as they know the address, which on a busy host is before the server listens.
beside_hogs = {'soft': ['system', 'ofa-v2-soft-tcp']}
foreach cm : have_verbs ? ['cma', 'scm', 'ucm'] : []
  beside_hogs += {cm: ['lab_long', 'lab-' + cm]}
endforeach
foreach name, row : beside_hogs
  test('tools-beside-hogs-' + name, tools_check,
    args: [meson.project_build_root(), row[1], 'dtest', 'dtest_cno', 'dtestx', 'dtestcm'], env: {'CHECK_HOGS': '2'},
    suite: row[0], depends: [listen_gate, libdat2, provider_libraries], protocol: 'tap', timeout: 600)
endforeach

if not have_verbs
  subdir_done()
endif

# iWARP has neither immediate data nor atomics. On a busy host the tools that move data meet two races in siw,
# which docs/providers.md describes. So CI runs only the one that moves none.
on_iwarp = ['dtest', 'dtest_poll', 'dtest_cno', 'dtest_last_byte', 'dtestcm', 'dapltest_limits'] + by_ip_address
foreach name, row : {
  'tools-siw': ['lab_long', [], on_iwarp],
  'two-guests-siw': ['lab_pair', [], ['dtestcm']],
  'debian-server-siw': ['lab_long', ['--server', 'debian/debian'], ['dtest']],
  'debian-client-siw': ['lab_long', ['--client', 'debian/debian'], ['dtest']],
}
  test(name, tools_check, args: [row[1], meson.project_build_root(), 'lab-cma', row[2]], env: {'LAB_DEVICE': 'siw'},
    suite: row[0], depends: [listen_gate, libdat2, provider_libraries], protocol: 'tap', timeout: 600)
endforeach
