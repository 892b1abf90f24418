# @package _global_
# Does it run? Two batches of training and of validation.
defaults:
  - parts/common
  - _self_

trainer:
  max_epochs: 1
  limit_train_batches: 2
  limit_val_batches: 2
  limit_test_batches: 2
  log_every_n_steps: 1
