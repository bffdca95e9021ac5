# What pkg-config and CMake read. Their version is that of the OFA dapl whose interface this is, since that
# is what a consumer's build asks about.
dapl_version = '2.1.10'
libdir_to_prefix = ''
foreach level : get_option('libdir').split('/')
  libdir_to_prefix += '/..'
endforeach

foreach name, version : {'dat2': dapl_version, 'dat': '1.2.19'}
  configure_file(input: 'dat.pc.in', output: name + '.pc', install_dir: get_option('libdir') / 'pkgconfig',
    configuration: {
      'name': name,
      'api': name == 'dat' ? '1.2' : '2.0',
      'prefix': movable ? '${pcfiledir}/..' + libdir_to_prefix : get_option('prefix'),
      'includedir': '${prefix}' / get_option('includedir'),
      'libdir': '${prefix}' / get_option('libdir'),
      'rpath': in_usr ? '' : ' -Wl,-rpath,${libdir}',
      'version': version})
endforeach

cmake_values = {
  'prefix': movable ? '${CMAKE_CURRENT_LIST_DIR}/../..' + libdir_to_prefix : get_option('prefix'),
  'includedir': '${_dat2_prefix}' / get_option('includedir'),
  'libdir': '${_dat2_prefix}' / get_option('libdir'),
  'pointer_size': cpp.sizeof('void*'),
  'version': dapl_version}
foreach file : ['dat2-config.cmake', 'dat2-config-version.cmake']
  configure_file(input: file + '.in', output: file, configuration: cmake_values,
    install_dir: get_option('libdir') / 'cmake/dat2')
endforeach
