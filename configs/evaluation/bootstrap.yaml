defaults:
  - parts/common@_here_
  - _self_

_target_: kindling.evaluation.splits.bootstrap
rounds: 10 # resamples, each scored on the cases that it did not draw
