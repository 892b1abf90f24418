run_dir: series-interrupted
seed: 0
members: 2
loss: mae
label_smoothing: 0.0
updates: 32
schedule: cosine
patience: 10
baselines: false
refit: false
init_from: null
transfer: scratch
trust: []
resume: null
evaluation:
  seed: 0
  validation: 0.1
  group: null
  _target_: kindling.evaluation.splits.holdout
  test: 0.2
  repeats: 1
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.003
  weight_decay: 0.1
  betas:
  - 0.9
  - 0.95
  fused: true
trainer:
  max_epochs: 8
  check_val_every_n_epoch: 1
  accelerator: auto
  devices: 1
  precision: 32-true
model:
  _target_: kindling.networks.mlp.MLP
  activation: relu
  width: 8
  depth: 1
  dropout: 0.0
  skip: true
  embedding: null
  frequency: 1.0
  numbers: 7
  stack: true
data:
  path: /projects/before-the-move/series.csv
  target: y
  test_path: null
  batch_size: 32
  clip: false
  header: null
  encoding: utf-8
  decimal: null
  day_first: null
  sheet: null
  _target_: kindling.data.series.Series
  time: date
  lags: 7
  horizon: 1
  features: []
  calendar:
  - weekday
  center: true
  repeats: null
  coverage: 0.9
  history: null
task:
  _target_: kindling.tasks.supervised.Supervised
  augment: weak
command:
- data=series
- data.path=series.csv
- data.time=date
- data.target=y
- data.lags=7
- members=2
- model.width=8
- model.depth=1
- baselines=false
- trainer.precision=32-true
- trainer.max_epochs=8
- data.batch_size=32
versions:
  python: 3.11.7
  torch: 2.14.1
  lightning: 2.6.6
  hydra-core: 1.3.8
  scikit-learn: 1.9.1
  kindling: 0.1.0
