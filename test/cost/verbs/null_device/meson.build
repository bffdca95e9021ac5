null_device = shared_library('ibverbs', 'data_path.c', 'device.c', 'objects.c', 'pool.c', soversion: '1',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', link_depends: 'exports.map',
  dependencies: [verbs_headers, threads], kwargs: measured_code)
