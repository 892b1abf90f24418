# Search for better settings on validation cases alone, then train the winner and score it once.
#
#   tune data=credit trials=30
#   tune data=table data.path=houses.csv data.target=price trials=null minutes=5
#   tune resume=RUN                                    continue a search, or join a running one
#
# It takes every key of train. One that you set is held fixed.

defaults:
  - train
  - search: default
  - _self_

trials: 30 # how many to try; null leaves it to `minutes`
minutes: null # start no trial after this much time in trials
keep: 6 # the winner is an ensemble of this many trials' settings, if `members` is auto and they train side by side
