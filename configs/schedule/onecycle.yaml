# Any scheduler of torch works like this. `auto` is optimizer.lr for max_lr, and else the length of training.
_target_: torch.optim.lr_scheduler.OneCycleLR
max_lr: auto
total_steps: auto
pct_start: 0.3
interval: step # or epoch
