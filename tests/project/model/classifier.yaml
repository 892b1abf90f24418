_target_: own.Classifier
ratio: 0.75
net:
  _target_: own.Pooled
  width: 8
optimizer:
  _target_: torch.optim.Adam
  _partial_: true
  lr: 0.02
