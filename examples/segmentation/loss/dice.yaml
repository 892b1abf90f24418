_target_: examples.segmentation.segmentation.DiceLoss
smooth: 1.0 # added to both sides of the ratio, for a class that a batch lacks
