format: 2
run_dir: series-finished
seed: 0
members: 2
ensemble: []
side_by_side: true
metric: mae
maximize: false
label_smoothing: 0.0
temperature_scaling: false
updates: 32
muon: false
patience: 10
baselines: false
refit: true
init_from: null
transfer: scratch
body_rate: 1.0
head_first: 0.0
trust: []
resume: null
callbacks: {}
logger: {}
test_data: null
metrics: {}
loader:
  batch_size: 32
  shuffle: true
  num_workers: 0
evaluation:
  seed: 0
  validation: 0.1
  group: null
  time: auto
  _target_: kindling.evaluation.splits.holdout
  test: 0.2
  repeats: 1
loss:
  _target_: torch.nn.L1Loss
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.003
  weight_decay: 0.1
  betas:
  - 0.9
  - 0.95
  fused: true
schedule:
  _target_: kindling.tasks.schedules.cosine
  warmup: 0.05
  total_steps: auto
  interval: step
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
  depth: 2
  dropout: 0.0
  skip: false
  embedding: null
  bins: null
  frequency: 1.0
  numbers: 14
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
  missing: []
  _target_: kindling.data.series.Series
  time: date
  id: null
  horizon: 1
  known: []
  features: []
  holidays: null
  season: null
  repeats: null
  absent: null
  coverage: 0.9
  mean: false
  lags: 14
  history: 14
  calendar:
  - weekday
  center: true
  shortcut: true
  pretrained: null
task:
  _target_: kindling.tasks.supervised.Supervised
  augment: weak
command:
- data=series
- data.path=series.csv
- data.time=date
- data.target=y
- data.lags=14
- members=2
- data.batch_size=32
- model.width=8
- baselines=false
- trainer.precision=32-true
- trainer.max_epochs=8
versions:
  python: 3.13.0
  torch: 2.14.1
  lightning: 2.6.6
  hydra-core: 1.3.8
  scikit-learn: 1.9.1
  kindling: 0.2.0
