datinfo_test = [files('datinfo_test.py'), datinfo, stub_provider,
  shared_module('empty_reads', 'empty_reads.c', dependencies: dat_headers),
  shared_module('lossy_path', 'lossy_path.c', dependencies: [dat_headers, dl]), datperf]
test('datinfo', python, args: datinfo_test + ['Usage', 'Entries', 'Software', 'NewConf', 'TwoHosts', 'RunningProcess'],
  depends: provider_libraries, suite: 'system', timeout: 300)
test('datinfo-verbs', python, args: datinfo_test + ['Lab'],
  depends: provider_libraries, suite: 'lab', timeout: 300)
