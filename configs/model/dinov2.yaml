_target_: kindling.networks.timm.Timm
name: vit_small_patch14_dinov2.lvd142m
pretrained: true # from the Hugging Face hub; or a weights file; or false
size: auto # the side in pixels that the network sees
quarters: auto # a transformer's head also sees each quarter of the image, which timm cannot load; auto if frozen
