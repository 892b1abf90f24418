# @package _global_
# Can it learn? The training loss on one batch should fall to about zero.
defaults:
  - parts/common
  - _self_

patience: null
label_smoothing: 0.0
evaluation:
  validation: 0
trainer:
  overfit_batches: 1
  max_epochs: 300
  limit_val_batches: 0
  log_every_n_steps: 1
