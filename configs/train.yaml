# Train a network, score it beside simple baselines, and save it.
#
#   train model=relu                                   forecast the shipped ridership series
#   train data=series data.path=views.csv data.time=date data.target=views
#   train data=table data.path=houses.csv data.target=price
#   train data=images data.path=photos/
#   train model=my_module data=my_datamodule           your own Lightning code; see docs/lightning.md
#   train experiment=ladder                            several runs and one table
#   train resume=RUN                                   continue an interrupted run
#   train --multirun model=linear,relu seed=0,1        every combination
#
# `auto` is derived from the data; the run's config.yaml holds what it became.

defaults: # later wins
  - _self_
  - evaluation: holdout
  - loss: auto
  - optimizer: adamw
  - schedule: cosine
  - callbacks: null
  - logger: null
  - trainer: default
  - model: relu
  - data: ridership
  - task: supervised
  - experiment: null
  - debug: null
  - shell

run_dir: null # the run's folder; by default a new one under logs/
seed: 0 # of weights and batches; splits follow evaluation.seed
members: auto # networks trained and averaged per split
ensemble: [] # settings that the members are shared out among, as in [{model.depth:2},{model.depth:4}]
side_by_side: true # train members and folds as one, where the model says `stack: true`
trace: auto # record the update once and replay it, which changes only the speed; false runs the plain loop
compile: auto # use torch.compile, which takes half a minute to start; by default for very long fits of a small network
metric: auto # what judges the run, such as mae, rmse, accuracy or f1; for a LightningModule, a key that it logs
maximize: auto # whether a higher metric is better
label_smoothing: auto # of cross_entropy
temperature_scaling: auto # rescale class probabilities to fit the validation samples
updates: auto # the training budget per network, rounded up to whole epochs; trainer.max_epochs overrides it
muon: auto # the ReLU network's hidden layers take Muon's steps, and the rest AdamW's; by default on large tables and many series
patience: auto # stop after this many epochs without a better validation loss; null runs every epoch
baselines: true # also score simple methods on the same samples
refit: auto # after scoring, train the saved model again on all samples
init_from: null # RUN: start from its network, weights and preprocessing; or a state dict, safetensors file or Lightning checkpoint
transfer: auto # with pretrained weights or init_from: finetune, lora (train adapters and the head), frozen (the head only) or scratch
trainable: null # parts of parameter names, as in [layer4,head]; all other parameters are frozen
layer_decay: auto # each layer's learning rate over that of the layer after it; 1 gives all the same rate
body_rate: auto # in fine-tuning, the learning rate of all but the head, as a share of the head's
head_first: auto # in fine-tuning, the share of updates in which the head alone learns
lora: # for transfer=lora: the arguments of peft's LoraConfig; add others with a plus
  r: 16 # the rank of each adapter
  lora_alpha: 32 # an adapter's output is scaled by lora_alpha / r
  target_modules: null # ends of layer names, as in [query,value]; null adapts every linear and convolution layer
trust: [] # your own packages, whose code a checkpoint may name
resume: null # RUN: continue it in place, where only devices and the data's path may change; auto: start or continue run_dir
callbacks: {} # Lightning's, by name: callbacks=[ema,early_stopping]
logger: {} # Lightning's, beside TensorBoard: logger=csv

# For a Dataset of your own:
test_data: null # a second Dataset to score on; by default a share of the first
plain_data: null # data's arguments that turn its augmentation off for validation, test and predict: +plain_data.augment=false
metrics: {} # torchmetrics, by name
loader: # the DataLoader's arguments; add others with a plus
  batch_size: 32
  shuffle: true
  num_workers: 0
