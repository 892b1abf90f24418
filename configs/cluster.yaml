# Group a table's rows, or images, and write one label for each to clusters.csv.
#
#   cluster data=credit method=kmeans
#   cluster data=table data.path=customers.csv clusters=4
#   cluster data=images data.path=photos/               by the features of a pretrained `model`
#   cluster data=fashion checkpoint=RUN/model.ckpt      by the features of your own model
#
# data.target is optional: it is no input, and the clusters are compared with it.
# The data keys test_path, labels, batch_size and flip belong to training.

defaults:
  - _self_
  - model: null
  - data: table
  - shell

method: kmeans # or hierarchical (Ward), density (HDBSCAN), mixture (Gaussian) or grid
clusters: auto # how many; density and grid find their own number, and then keep this many of the largest
min_size: auto # density and grid: the fewest cases in a cluster; those in none get -1
cells: auto # grid: cells along its longest side
dimensions: 2 # grid: the principal components that it spans, 1 to 3
checkpoint: null # RUN/model.ckpt: group by what its last layer sees
run_dir: null # by default a new folder under logs/
seed: 0
accelerator: auto # for a network's features; or cpu
trust: [] # your own packages, whose network classes the checkpoint may name

data:
  target: null
