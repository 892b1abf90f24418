# Predict with a trained model. If the input has targets, they are scored too.
#
#   predict checkpoint=RUN/model.ckpt input=new.csv output=predicted.csv
#   predict checkpoint=RUN/model.ckpt input=photos/
#   predict checkpoint=RUN/model.ckpt input=photos/ embeddings=true output=embeddings.csv
#   predict checkpoint=RUN/model.ckpt trust=my_package data.root=new/    with your own Dataset or DataModule
#
# For a series, the output is the steps after the input's end.

defaults:
  - _self_
  - data/parts/format@data
  - shell

checkpoint: ??? # RUN/model.ckpt
input: null # a table, a series, an image, a directory of images, or a CSV file that lists images
output: null # a CSV file, or .pt for tensors; by default the predictions are printed
embeddings: false # write what the last layer gets, as embedding_0, embedding_1, ..., in place of predictions
accelerator: auto # or cpu
trust: [] # your own packages, whose code the checkpoint may name
