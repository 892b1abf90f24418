defaults:
  - parts/common@_here_
  - _self_

_target_: kindling.evaluation.splits.holdout
test: 0.2 # the share of cases to score; of a series, the last ones
repeats: 1 # with other random splits
