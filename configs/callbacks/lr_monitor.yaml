lr_monitor:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
