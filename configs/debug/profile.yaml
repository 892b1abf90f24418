# @package _global_
# Where does the time go? Lightning's profiler prints a table after one epoch.
defaults:
  - parts/common
  - _self_

trainer:
  max_epochs: 1
  profiler: simple
