# Rank finished runs, and show the settings in which they differ.
#
#   compare
#   compare runs=[logs/first,logs/second] metric=rmse

defaults:
  - _self_
  - shell

runs: [logs] # run folders, or folders that hold them
metric: null # to rank by; by default the one that the runs were judged by
maximize: null # whether a higher metric is better; by default as the runs say
