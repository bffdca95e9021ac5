examples = []
foreach name : ['messages', 'rdma_poll', 'srq_server']
  examples += executable(name, name + '.c', dependencies: [dat_dep, threads])
endforeach
