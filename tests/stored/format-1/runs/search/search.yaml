run_dir: search
seed: 0
members: 2
loss: auto
label_smoothing: auto
updates: 10
schedule: cosine
patience: auto
baselines: false
refit: false
init_from: null
transfer: auto
trust: []
resume: null
evaluation:
  seed: 0
  validation: auto
  group: null
  _target_: kindling.evaluation.splits.holdout
  test: 0.2
  repeats: 1
optimizer:
  _target_: torch.optim.AdamW
  lr: auto
  weight_decay: auto
  betas:
  - 0.9
  - 0.95
  fused: true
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
  dropout: 0.0
  skip: auto
  embedding: auto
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
  _target_: kindling.data.table.Table
  problem: auto
  features: null
  drop: []
  categories: []
  labels: null
task:
  _target_: kindling.tasks.supervised.Supervised
  augment: weak
search:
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
      - 3
      - 6
    dropout:
      choices:
      - 0.0
      - 0.05
      - 0.15
      - 0.3
  optimizer:
    lr:
      range:
      - 0.0005
      - 0.03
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
command:
- data=table
- data.path=table.csv
- data.target=y
- members=2
- model.width=8
- model.depth=1
- baselines=false
- trainer.precision=32-true
- updates=10
- trials=2
fingerprint: 9bb4fde3e738f4f2
