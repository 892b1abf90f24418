# @package _global_
loss: auto # the one that suits the target
