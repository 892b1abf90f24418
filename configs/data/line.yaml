defaults:
  - table
  - _self_

path: ${sample:line.csv}
target: y
