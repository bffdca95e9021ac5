project('udapl', 'c', 'cpp',
  version: '0.3.0',
  license: 'BSD-2-Clause',
  meson_version: '>= 0.61',
  default_options: ['cpp_std=c++20', 'c_std=gnu99', 'warning_level=2', 'buildtype=debugoptimized', 'b_ndebug=true'])

cpp = meson.get_compiler('cpp')
root_include = include_directories('.')
threads = dependency('threads')

# Some MPI stacks replace malloc and have no aligned_alloc.
add_project_arguments('-DBOOST_ASIO_DISABLE_STD_ALIGNED_ALLOC', language: 'cpp')
add_project_arguments('-Wshadow', '-Wno-missing-field-initializers', language: 'cpp')

if get_option('b_sanitize') == 'thread'
  # Asio has fences, which GCC warns of at each use.
  add_project_arguments(cpp.get_supported_arguments('-Wno-tsan'), language: 'cpp')
endif
if get_option('b_sanitize').contains('undefined')
  # This check opens a pipe to probe memory, so it reports sound objects whenever a test has used up the descriptors.
  add_project_arguments('-fno-sanitize=vptr', language: 'cpp')
endif
if not cpp.has_header_symbol('sys/mman.h', 'memfd_create')
  add_project_arguments('-include', meson.project_source_root() / 'dapl/base/old_glibc.h', language: 'cpp')
endif

# Shared by every installed library.
library_link_args = ['-shared-libgcc']
if get_option('static_libstdcxx')
  library_link_args += ['-static-libstdc++', '-Wl,--exclude-libs,libstdc++.a']
endif

# Outside /usr the dynamic linker may not look in libdir, so programs record it. They do so relative to
# themselves, as all that is installed does, so that the tree can be moved.
fs = import('fs')
in_usr = get_option('prefix') == '/usr'
movable = not in_usr
foreach folder : ['bindir', 'includedir', 'libdir']
  movable = movable and not fs.is_absolute(get_option(folder))
endforeach
program_rpath = in_usr ? '' : get_option('prefix') / get_option('libdir')
if movable
  program_rpath = '$ORIGIN'
  foreach level : get_option('bindir').split('/')
    program_rpath += '/..'
  endforeach
  program_rpath += '/' + get_option('libdir')
endif

ibverbs = dependency('libibverbs', required: get_option('verbs'), include_type: 'system')
rdmacm = dependency('librdmacm', required: get_option('verbs'), include_type: 'system')
have_verbs = ibverbs.found() and rdmacm.found()

subdir('dat')
subdir('dat1')
subdir('dapl')
subdir('soft')
if have_verbs
  subdir('openib')
  subdir('openib_scm')
  subdir('openib_ucm')
endif
subdir('tools/datinfo')
subdir('tools/datperf')
subdir('examples')
subdir('packaging')

run = find_program(configure_file(input: 'scripts/run.in', output: 'run',
  configuration: {'BUILD': meson.project_build_root(), 'SOURCE': meson.project_source_root()}))

if not get_option('tests').disabled() or get_option('conformance')
  subdir('test')
endif
if get_option('fuzzers')
  subdir('test/fuzz')
endif
