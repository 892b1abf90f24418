wandb: # needs the `wandb` extra
  _target_: lightning.pytorch.loggers.WandbLogger
  project: kindling
  name: ${run_dir}
  save_dir: ${run_dir}
  offline: false
