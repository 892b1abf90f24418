defaults:
  - table
  - _self_

path: ${sample:credit_data.csv}
target: Status
