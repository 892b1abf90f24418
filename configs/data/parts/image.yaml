labels: null # keep only this many labels for training and validation together, evenly over classes
flip: auto # whether training mirrors images; auto does so unless left and right matter in a class
transform: null # a torchvision transform, as a _target_, that augments training images instead
batch_size: auto # images per update
