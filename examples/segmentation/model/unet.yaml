_target_: examples.segmentation.segmentation.UNet
channels: 3
classes: 3
widths: [8, 16, 32] # channels at full, half and quarter size
