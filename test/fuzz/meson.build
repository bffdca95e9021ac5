# Each libFuzzer target compiles the few sources it needs by itself, with instrumentation.
# test/fuzz/run builds and runs them.
fuzz_flags = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']

# NAME: [folder of seeds, sources]
fuzz_targets = {
  'dat_conf': ['test/fuzz/dat_conf/seeds', [files('dat_conf/dat_conf.cpp'), dat_conf_parser_sources]],
  'soft_frames': ['test/soft/fuzz/seeds', [files('../soft/fuzz/frames.cpp'), soft_protocol_sources]],
  'soft_rings': ['test/soft/fuzz/seeds',
                 [files('../soft/fuzz/rings.cpp'), soft_protocol_sources, soft_ring_sources]],
}

if have_verbs
  fuzz_targets += {'cm_message': ['test/cm/fuzz/seeds',
    [files('../cm/fuzz/cm_message.cpp', '../cm/simulation.cpp'), handshake_codec_sources, ucm_machine_sources]]}
endif

foreach name, target : fuzz_targets
  executable(name, target[1],
    dependencies: dapl_base,
    cpp_args: fuzz_flags + ['-g1', '-D_GLIBCXX_ASSERTIONS'],
    link_args: fuzz_flags,
    override_options: ['optimization=1', 'debug=false'])
  configure_file(output: name + '.seeds', capture: true, command: ['echo', target[0]])
endforeach
