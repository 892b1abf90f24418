# y = b + cᵀσ(b + Wx), with nothing added. Each sigmoid starts steep, at a place of its own among the samples.
defaults:
  - relu
  - _self_

activation: sigmoid
width: 64
depth: 1
embedding: null
skip: false
