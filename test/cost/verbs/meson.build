# The verbs data path, measured on this machine on a device that does next to nothing.
if not have_verbs or not cpp.has_header_symbol('malloc.h', 'mallinfo2') or get_option('b_sanitize') != 'none'
  subdir_done()
endif

# Vectorised copies of fields that were just stored would stall, and a library's work would hide in the stalls.
measured_code = {
  'c_args': ['-D_GNU_SOURCE', '-fno-tree-vectorize', '-fno-tree-slp-vectorize'],
  'include_directories': root_include,
  'override_options': ['optimization=2'],
}
verbs_headers = ibverbs.partial_dependency(compile_args: true, includes: true)
subdir('null_device')

# It loads the null device first, and a provider then takes that for libibverbs.
verbs_cost = executable('verbs_cost', 'ends.c', 'measure.c', 'rows.c',
  link_with: null_device, dependencies: [dat_dep, verbs_headers, threads], kwargs: measured_code)

test('cost-verbs', find_program('../verbs_limits.py'), args: verbs_cost, depends: provider_libraries,
  protocol: 'tap', suite: 'cost', timeout: 600)
