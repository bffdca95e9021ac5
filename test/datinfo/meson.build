python = find_program('python3')
datinfo_test = [files('datinfo_test.py'), datinfo, stub_provider,
  shared_module('empty_reads', 'empty_reads.c', dependencies: dat_headers)]
test('datinfo', python, args: datinfo_test + ['Usage', 'Entries', 'Software'],
  depends: provider_libraries, suite: 'system', timeout: 300)
test('datinfo-verbs', python, args: datinfo_test + ['Lab'],
  depends: provider_libraries, suite: 'lab', timeout: 300)

settings_doc = [files('settings_doc.py'), datinfo, meson.project_source_root()]
test('settings-doc', python, args: settings_doc, suite: 'system', timeout: 60)
run_target('update-settings-doc', command: [python, settings_doc, '--write'])
test('messages-doc', python, args: ['-B', files('messages_doc.py'), meson.project_source_root()],
  suite: 'system', timeout: 60)
