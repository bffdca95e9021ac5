datinfo = executable('datinfo',
  'adapter.cpp', 'check_peer.cpp', 'check_transfers.cpp', 'conf_lines.cpp', 'configuration.cpp', 'end.cpp', 'host.cpp',
  'list_settings.cpp', 'main.cpp', 'memory_file.cpp', 'one_adapter.cpp', 'peer_address.cpp',
  'registry_library.cpp', 'running_process.cpp', 'show_process.cpp', 'suggest_conf.cpp', 'survey.cpp', 'trial.cpp',
  'variables.cpp', 'verdict.cpp', status_summary,
  cpp_args: '-DDATINFO_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [dat_dep, dat_conf, dl, dependency('fmt'), dependency('CLI11'), dependency('nlohmann_json')],
  override_options: ['optimization=0'],  # Its time goes to waiting, and CLI11 is slow to optimise.
  install_rpath: program_rpath, install: true)

install_man('datinfo.1')
