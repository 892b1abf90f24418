# @package _global_
task:
  _target_: kindling.tasks.semi_supervised.SemiSupervised
  confidence: 0.9 # the probability from which a prediction serves as a label
  ratio: 3 # unlabelled samples per labelled one in a batch
  weight: 1.0 # of the loss on unlabelled samples
  align: true # align pseudo-labels with the class frequencies of the labelled samples; false if those are not typical

label_smoothing: 0.0 # it would keep every prediction below that confidence
