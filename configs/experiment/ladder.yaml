# @package _global_
# What do more lags, a non-linearity and depth each buy? Single networks on lags alone.
runs:
  linear-1-lag: [model=linear, data.lags=1]
  linear-7-lags: [model=linear, data.lags=7]
  linear-28-lags: [model=linear, data.lags=28]
  linear-56-lags: [model=linear]
  sigmoid-1-layer: [model=sigmoid, model.depth=1]
  relu-1-layer: [model=relu, model.depth=1]
  relu-2-layers: [model=relu, model.depth=2]
  relu-3-layers: [model=relu, model.depth=3]
  relu-4-layers: [model=relu, model.depth=4]
against: null # each run is compared with the one before

members: 1
updates: 3000
refit: false
model:
  width: 128
  embedding: null
  skip: false
data:
  lags: 56
  calendar: []
  center: false
  clip: false
optimizer:
  weight_decay: 0.0
