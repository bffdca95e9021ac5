install_man('dat.conf.5', 'dat.7')

# Section 3 is made from the comments in the headers.
make_pages = [find_program('python3'), files('make_pages.py'), meson.project_source_root() / 'dat/include']
call_pages = custom_target('call_pages', command: make_pages + ['@OUTDIR@'], depfile: 'pages.d',
  output: run_command(make_pages, check: true).stdout().split(),
  install: true, install_dir: get_option('mandir') / 'man3')
