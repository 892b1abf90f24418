# @package _global_
model:
  _target_: examples.translation.translation.Translator
  pretrained: google-t5/t5-small # a T5: a hub name or a folder
  prompt: translate English to German # t5-small also knows French and Romanian
  lr: 3.0e-4

trainer:
  max_epochs: 4
patience: 2 # stop after this many epochs without a better validation loss
