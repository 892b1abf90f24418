run_dir: table-interrupted
seed: 0
members: 2
loss: cross_entropy
label_smoothing: 0.1
updates: 24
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
  validation: 0.2
  group: null
  _target_: kindling.evaluation.splits.holdout
  test: 0.2
  repeats: 1
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.01
  weight_decay: 0.3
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
  skip: false
  embedding: 3
  frequency: 0.5
  numbers: 2
  stack: true
data:
  path: /projects/before-the-move/table.csv
  target: y
  test_path: null
  batch_size: 32
  clip: true
  header: null
  encoding: utf-8
  decimal: null
  day_first: null
  sheet: null
  _target_: kindling.data.table.Table
  problem: classification
  features: null
  drop: []
  categories: []
  labels: null
task:
  _target_: kindling.tasks.supervised.Supervised
  augment: weak
command:
- data=table
- data.path=table.csv
- data.target=y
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
