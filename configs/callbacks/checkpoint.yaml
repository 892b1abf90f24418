checkpoint: # Lightning's own checkpoints, in RUN/checkpoints
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: validation/loss # or any key that a LightningModule logs
  mode: min
  save_top_k: 1
