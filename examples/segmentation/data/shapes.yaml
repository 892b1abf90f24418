# @package _global_
data: # A tenth of it picks the best epoch.
  _target_: examples.segmentation.segmentation.Shapes
  images: 1000
  seed: 0

test_data: # Without it, a fifth of `data` is tested on.
  _target_: examples.segmentation.segmentation.Shapes
  images: 200
  seed: 1

loader: # the DataLoader's arguments
  batch_size: 16

metrics: # They get the network's outputs and the masks. The first one judges the run.
  iou:
    _target_: torchmetrics.classification.MulticlassJaccardIndex
    num_classes: ${model.classes}
