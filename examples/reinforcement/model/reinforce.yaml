# @package _global_
model:
  _target_: examples.reinforcement.reinforce.Reinforce
  env: CartPole-v1 # a registered name, or {_target_: your_module.YourEnv, _partial_: true}
  max_steps: null # cut episodes off here; by default at the environment's own limit, or else at 1,000
  discount: 0.99 # the worth of a reward that comes one step later
  entropy: 0.01 # the bonus for keeping the choice of action open
  width: 64 # units per hidden layer
  depth: 1 # hidden layers
  lr: 0.01

metric: val/return
maximize: true
trainer:
  max_epochs: 20
  accelerator: cpu # A step of so small a network takes less time than its trip to a GPU.
