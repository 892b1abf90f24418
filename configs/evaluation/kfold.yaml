defaults:
  - parts/common@_here_
  - _self_

_target_: kindling.evaluation.splits.kfold
folds: 10 # of a series: origins that roll through its second half
