early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: validation/loss # or any key that a LightningModule logs
  mode: min
  patience: 3 # validations
