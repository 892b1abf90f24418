# Score a trained model on new data. Samples that it learned from are left out.
#
#   evaluate checkpoint=RUN/model.ckpt input=test.csv
#   evaluate checkpoint=RUN/model.ckpt trust=my_package data.root=new/    with your own Dataset or DataModule

defaults:
  - _self_
  - data/parts/format@data
  - shell

checkpoint: ??? # RUN/model.ckpt
input: null # a table or a series with its target, a directory per class, or a CSV file that lists images
output: null # a JSON file for the scores
accelerator: auto # or cpu
trust: [] # your own packages, whose code the checkpoint may name
