shared_module('listen_gate', 'listen_gate.c', dependencies: cpp.find_library('dl', required: false))
