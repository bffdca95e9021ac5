test('installed-libraries', find_program('libraries-check'),
  args: [meson.project_build_root(), get_option('prefix') / get_option('libdir'), have_verbs ? 'verbs' : 'soft'],
  protocol: 'tap', suite: 'system', timeout: 120)
if conf_moves
  test('moved-tree', find_program('moved-tree-check'),
    args: [meson.project_build_root(), get_option('prefix'), get_option('libdir')],
    protocol: 'tap', suite: 'system', timeout: 300)
  test('site', python,
    args: ['-B', files('site_test.py'), meson.project_build_root(), get_option('prefix'), examples[0]],
    suite: 'system', timeout: 300)
endif
