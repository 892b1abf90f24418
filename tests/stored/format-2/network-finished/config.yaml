format: 2
run_dir: network-finished
seed: 0
members: 1
ensemble: []
side_by_side: true
metric: accuracy
maximize: true
label_smoothing: 0.0
temperature_scaling: false
updates: 24
muon: false
patience: 10
baselines: false
refit: false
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
  _target_: torch.nn.CrossEntropyLoss
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.001
  weight_decay: 0.01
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
  _target_: stored_modules.Network
  width: 4
data:
  _target_: stored_modules.Points
  count: 100
task:
  _target_: kindling.tasks.supervised.Supervised
  augment: weak
command:
- --config-dir=conf
- model=network
- data=points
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
