defaults:
  - _self_
  - format

path: ??? # a CSV, TSV, Parquet or XLSX file, or a directory of Parquet files
target: ??? # the column to predict, or several numeric ones as [a,b]
test_path: null # your own test file; then all of data.path is for training and validation
batch_size: auto # rows per update; null is full-batch gradient descent
clip: auto # bound scaled inputs smoothly, so that outliers do no harm; off for the linear model
