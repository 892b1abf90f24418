# @package _global_
defaults:
  - override /model: ${oc.select:pretraining_model,convnet} # data/table.yaml selects relu

task:
  _target_: kindling.tasks.self_supervised.SelfSupervised
  temperature: 0.25 # images: lower values stress the most similar other images
  corruption: 0.3 # tables: the share of cells that get the value of another row

data:
  batch_size: 128
evaluation:
  validation: 0
