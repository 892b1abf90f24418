_target_: torch.nn.HuberLoss
delta: 1.0 # where the square turns into a line, in standard deviations of the target
