# @package _global_
# What are pretrained weights worth with 500 labels?
defaults:
  - override /data: fashion

runs:
  scratch: [model=convnet, task.augment=strong, updates=1500]
  resnet18-finetuned: [model=resnet18]
  dinov2-frozen: [model=dinov2]
against: scratch

data:
  labels: 500
