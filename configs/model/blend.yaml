# The ReLU networks and a pretrained forecaster, weighed by their errors in the validation period.
defaults:
  - relu
  - chronos@partner
  - _self_
