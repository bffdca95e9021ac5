test('installed-libraries', find_program('libraries-check'),
  args: [meson.project_build_root(), get_option('prefix') / get_option('libdir'), have_verbs ? 'verbs' : 'soft'],
  protocol: 'tap', suite: 'system', timeout: 120)
test('install-conf', find_program('conf-check'), protocol: 'tap', suite: 'system', timeout: 60)
test('release', find_program('release-check'), protocol: 'tap', suite: 'system', timeout: 1200, priority: 100)
