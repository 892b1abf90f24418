_target_: torch.optim.lr_scheduler.ReduceLROnPlateau # It follows the validation loss.
factor: 0.3
patience: 2 # validations
