# @package _global_
defaults:
  - parts/image@data
  - parts/format@data
  - _self_
  - override /model: dinov2

data:
  _target_: kindling.data.images.ImageFolder
  path: ??? # a folder per class, with or without train/, val/ and test/ above them; a CSV file that lists images; or a flat folder, to pretrain on
  test_path: null # your own test folder or CSV file
  score_val: auto # without labelled test images, score val/; auto does so unless the evaluation draws several splits
  size: auto # the side in pixels of the square to which whole images are scaled
  max_size: auto # the most that size=auto gives: model.size if that is set, or else 224
  near_copies: true # images that are almost the same, such as frames of one clip, count as one sample
  infer_groups: true # images of one subject, as in patient7/1.png, patient7_1.png or a column patient_id, stay on one side
  memory_gb: 2.0 # a larger set streams from disk

  # For a CSV file:
  image: null # the column of image paths, relative to the file; by default the one column that names image files
  target: null # the column to predict, or several numeric ones as [a,b]
  problem: auto # regression or classification
  label_separator: null # if each cell of the target lists several labels, what stands between them, such as |
  merge_case: auto # whether labels that differ only in case are one class; auto joins the rare spellings
  keep_outliers: false # learn and score numbers that lie far beyond all others
  target_transform: auto # of a number: log or none; auto takes the log of a skewed one
  coverage: null # such as 0.9: give each number an interval that holds this share of the true values
