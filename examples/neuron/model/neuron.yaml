# @package _global_
model:
  _target_: examples.neuron.neuron.Neuron
  certainty: 3.0 # the log-odds of the class that the unit chooses
  stack: true # folds may train side by side, through vmap

members: 1 # an average of several units is no longer one unit
evaluation:
  validation: 0 # Keep the last epoch. A step's loss cannot tell a line that barely separates from one with a margin.
