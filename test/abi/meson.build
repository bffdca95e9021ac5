test('abi', python,
  args: ['-B', files('abi_test.py'), meson.project_source_root() / 'dat/include', libdat2,
    meson.project_source_root() / 'scripts/debian-dapl'],
  suite: 'system', timeout: 300)
test('abi-dat12', python,
  args: ['-B', files('dat12_test.py'), meson.project_source_root() / 'dat1/include',
    meson.project_source_root() / 'dat/include'],
  suite: 'system', timeout: 300)
test('manual-pages', python, args: ['-B', files('manual_test.py'), libdat2, meson.project_source_root(), call_pages],
  suite: 'system', timeout: 300)
