format: 2
run_dir: search
seed: 0
members: 2
ensemble: []
side_by_side: true
metric: auto
maximize: auto
label_smoothing: auto
temperature_scaling: auto
updates: 10
muon: auto
patience: auto
baselines: false
refit: auto
init_from: null
transfer: auto
body_rate: auto
head_first: auto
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
  validation: auto
  group: null
  time: auto
  _target_: kindling.evaluation.splits.holdout
  test: 0.2
  repeats: 1
loss: auto
optimizer:
  _target_: torch.optim.AdamW
  lr: auto
  weight_decay: auto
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
  max_epochs: auto
  check_val_every_n_epoch: auto
  accelerator: auto
  devices: 1
  precision: 32-true
model:
  _target_: kindling.networks.mlp.MLP
  activation: relu
  width: 8
  depth: 1
  dropout: auto
  skip: auto
  embedding: auto
  bins: auto
  frequency: auto
  numbers: auto
  stack: true
data:
  path: /projects/before-the-move/table.csv
  target: y
  test_path: null
  batch_size: auto
  clip: auto
  header: null
  encoding: utf-8
  decimal: null
  day_first: null
  sheet: null
  missing: []
  _target_: kindling.data.table.Table
  problem: auto
  id: auto
  features: null
  drop: []
  categories: []
  text: auto
  text_model: null
  one_hot: auto
  transform: auto
  keep_outliers: false
  coverage: null
  merge_case: auto
  labels: null
task:
  _target_: kindling.tasks.supervised.Supervised
  augment: weak
search:
  updates:
    times:
    - 0.5
    - 1
    - 2
    - 3
  model:
    activation:
      choices:
      - relu
      - sigmoid
    depth:
      choices:
      - 0
      - 1
      - 2
      - 3
      - 4
    width:
      times:
      - 0.5
      - 1
      - 2
    embedding:
      choices:
      - null
      - 4
      - 8
    bins:
      choices:
      - 8
      - 16
      - 32
      - 64
    dropout:
      choices:
      - 0.0
      - 0.05
      - 0.15
      - 0.3
  optimizer:
    lr:
      range:
      - 0.001
      - 0.06
      log: true
    weight_decay:
      range:
      - 0.003
      - 1.0
      log: true
  data:
    lags:
      times:
      - 0.25
      - 0.5
      - 1
      - 2
trials: 2
minutes: null
keep: 6
command:
- data=table
- data.path=table.csv
- data.target=y
- members=2
- model.depth=1
- model.width=8
- baselines=false
- trainer.precision=32-true
- updates=10
- trials=2
fingerprint: 55d585b97f6e3675
