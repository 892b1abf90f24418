# @package _global_
data:
  _target_: own.Sequences
  count: 200
  seed: 0
loader:
  collate_fn:
    _target_: own.as_pair
    _partial_: true
