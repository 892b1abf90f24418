# @package _global_
# One network, called directly, so that breakpoints and prints see plain tensors.
members: 1
side_by_side: false
baselines: false
refit: false
