libdir_to_prefix = ''
foreach level : get_option('libdir').split('/')
  libdir_to_prefix += '/..'
endforeach

# What pkg-config and CMake read. Their version is that of the OFA dapl whose interface this is, since that
# is what a consumer's build asks about.
foreach name, version : {'dat2': '2.1.10', 'dat': '1.2.19'}
  package = {'name': name, 'version': version, 'release': meson.project_version()}
  configure_file(input: 'dat.pc.in', output: name + '.pc', install_dir: get_option('libdir') / 'pkgconfig',
    configuration: package + {
      'api': name == 'dat' ? '1.2' : '2.0',
      'prefix': movable ? '${pcfiledir}/..' + libdir_to_prefix : get_option('prefix'),
      'includedir': '${prefix}' / get_option('includedir'),
      'libdir': '${prefix}' / get_option('libdir'),
      'rpath': in_usr ? '' : ' -Wl,-rpath,${libdir}'})
  foreach suffix : ['-config.cmake', '-config-version.cmake']
    configure_file(input: 'dat' + suffix + '.in', output: name + suffix,
      install_dir: get_option('libdir') / 'cmake' / name,
      configuration: package + {
        'major': version.split('.')[0],
        'prefix': movable ? '${CMAKE_CURRENT_LIST_DIR}/../..' + libdir_to_prefix : get_option('prefix'),
        'includedir': '${_udapl_prefix}' / get_option('includedir'),
        'libdir': '${_udapl_prefix}' / get_option('libdir'),
        'pointer_size': cpp.sizeof('void*')})
  endforeach
endforeach

# What a shell and Environment Modules read. In a tree that can be moved, they find it by their own place.
folders = {'fixed_root': movable ? '' : get_option('prefix')}
foreach folder : ['bindir', 'libdir', 'mandir']
  folders += {folder: '$udapl_root' / get_option(folder)}
endforeach
configure_file(input: 'env.sh', output: 'env.sh', configuration: folders,
  install_dir: in_usr ? 'share/udapl' : get_option('prefix'))
configure_file(input: 'modulefile.in', output: meson.project_version(), configuration: folders,
  install_dir: 'share/modulefiles/udapl')
