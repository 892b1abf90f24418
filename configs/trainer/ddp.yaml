defaults:
  - default
  - _self_

strategy: ddp
devices: 2 # processes per machine; each takes its share of every batch
num_nodes: 1 # machines
