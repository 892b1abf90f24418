# y = b + w·x, with nothing added. The run prints the equation.
defaults:
  - relu
  - _self_

depth: 0
embedding: null
