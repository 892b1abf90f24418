_target_: torch.optim.AdamW
lr: auto
weight_decay: auto
betas: [0.9, 0.95]
fused: true
