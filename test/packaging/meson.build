test('installed-libraries', find_program('libraries-check'),
  args: [meson.project_build_root(), get_option('prefix') / get_option('libdir'), have_verbs ? 'verbs' : 'soft'],
  protocol: 'tap', suite: 'system', timeout: 120)
if conf_moves
  test('moved-tree', find_program('moved-tree-check'),
    args: [meson.project_build_root(), get_option('prefix'), get_option('libdir')],
    protocol: 'tap', suite: 'system', timeout: 300)
endif
