defaults:
  - table
  - _self_

path: ${sample:curve.csv}
target: y
