# @package _global_
model:
  _target_: examples.speech.speech.Transcriber
  pretrained: openai/whisper-tiny # a multilingual Whisper: a hub name or a folder
  language: en
  lr: 5.0e-5

trainer:
  max_epochs: 4
patience: 2 # stop after this many epochs without a better validation loss
