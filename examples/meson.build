examples = []
foreach name : ['messages', 'rdma_poll']
  examples += executable(name, name + '.c', dependencies: dat_dep)
endforeach
