defaults:
  - series
  - _self_

path: ${sample:chicago_clark_lake_daily.csv}
time: date
target: riders
