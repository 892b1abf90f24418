_target_: torch.optim.SGD
lr: 0.01
momentum: 0.0
weight_decay: 0.0
fused: true
