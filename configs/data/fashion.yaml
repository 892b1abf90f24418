# @package _global_
defaults:
  - parts/image@data
  - _self_
  - override /model: dinov2

data:
  _target_: kindling.data.images.Fashion
  path: ${sample:fashion-mnist}
  flip: true
