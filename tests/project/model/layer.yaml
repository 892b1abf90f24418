_target_: torch.nn.Linear # The data gives its sizes.
