# @package _global_
defaults:
  # This group has no files. task/self_supervised.yaml reads its value as the default of `model`.
  - optional /pretraining_model: relu
