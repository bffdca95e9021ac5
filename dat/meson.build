dat_headers = declare_dependency(include_directories: include_directories('include'))
install_subdir('include/dat2', install_dir: get_option('includedir'))
