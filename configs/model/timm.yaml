# @package _global_
# Further keys go to timm.create_model: +model.drop_path_rate=0.1
model:
  _target_: kindling.networks.timm.Timm
  name: ??? # any timm model, such as efficientnet_b0
  pretrained: true # from the Hugging Face hub; or a weights file; or false
  size: auto # the side in pixels that the network sees
  quarters: auto # a transformer's head also sees each quarter of the image, which timm cannot load; auto if frozen

transfer: finetune
