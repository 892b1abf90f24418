# @package _global_
# What is pretraining on 8,000 unlabelled images worth with 100 labels? `{parent}` is the experiment's directory.
defaults:
  - override /data: fashion

runs:
  scratch: [model=convnet, task.augment=strong, updates=1000]
  pretraining: [model=convnet, task=self_supervised]
  pretrained-finetuned: ["init_from={parent}/pretraining/model.ckpt", transfer=finetune]
  pretrained-frozen: ["init_from={parent}/pretraining/model.ckpt", transfer=frozen]
against: scratch

data:
  labels: 100
