lr_finder: # tries a range of learning rates before training, and prints the one that it finds
  _target_: lightning.pytorch.callbacks.LearningRateFinder
  min_lr: 0.0001
  max_lr: 1.0
  update_attr: true # false only prints it
