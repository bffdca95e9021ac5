# Checks the manual against the code.
settings_doc = [files('settings_doc.py'), datinfo, meson.project_source_root()]
test('settings-doc', python, args: settings_doc, suite: 'system', timeout: 60)
run_target('update-settings-doc', command: [python, settings_doc, '--write'])
test('messages-doc', python, args: ['-B', files('messages_doc.py'), meson.project_source_root()],
  suite: 'system', timeout: 60)
