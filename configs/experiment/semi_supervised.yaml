# @package _global_
# What are pseudo-labels for 7,900 unlabelled images worth beside 100 true labels?
defaults:
  - override /data: fashion

runs:
  scratch: [model=convnet, task.augment=strong]
  semi-supervised: [model=convnet, task=semi_supervised]
against: scratch

updates: 2000
data:
  labels: 100
