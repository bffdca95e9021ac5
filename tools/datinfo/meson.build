# --pid, --all and --job. Unlike the rest it is optimised, since a job can have a million connections.
datinfo_status_dependencies = [dat_conf, dependency('fmt'), dependency('nlohmann_json')]
datinfo_status = declare_dependency(
  link_with: static_library('datinfo_status',
    'job/findings.cpp', 'job/host_report.cpp', 'job/join.cpp', 'job/show_job.cpp',
    'process/assessment.cpp', 'process/name_list.cpp', 'process/process_table.cpp', 'process/show_all.cpp',
    'process/show_process.cpp', 'process/snapshot.cpp', 'process/summary.cpp',
    dependencies: datinfo_status_dependencies),
  dependencies: datinfo_status_dependencies)

datinfo = executable('datinfo',
  'adapter.cpp', 'check_peer.cpp', 'check_transfers.cpp', 'conf_lines.cpp', 'configuration.cpp', 'end.cpp', 'host.cpp',
  'list_settings.cpp', 'main.cpp', 'memory_file.cpp', 'one_adapter.cpp', 'peer_address.cpp',
  'registry_library.cpp', 'suggest_conf.cpp', 'survey.cpp', 'trial.cpp',
  'variables.cpp', 'verdict.cpp',
  cpp_args: '-DDATINFO_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [dat_dep, datinfo_status, dl, dependency('CLI11')],
  override_options: ['optimization=0'],  # Its time goes to waiting, and CLI11 is slow to optimise.
  install_rpath: program_rpath, install: true)

install_man('datinfo.1')
