defaults:
  - parts/file@_here_
  - _self_

_target_: kindling.data.series.Series
# time is required. With time=columns, the file has a row per series and a column per time, and needs no target.
time: "" # the column of dates or step numbers; several, as in [year,month]; columns; or null for the order of the rows
target: null # the column to forecast. For a file with a column per series: a list of them, or "*" for all
id: null # the column or columns that tell series apart
merge_case: null # whether IDs that differ only in case are one series; null joins them unless their values conflict
horizon: auto # steps ahead to predict; 1 unless init_from has more
known: [] # columns known ahead, such as a price; their future values are the rows after the last target
features: [] # other columns, whose past values are inputs too; or attributes of a series, such as its region
holidays: null # a country or region whose public holidays are an input, such as US or DE-BY
season: null # steps in one cycle, where the times do not tell
repeats: null # sum or mean: how to combine rows that share a time and differ
absent: null # zero or missing: what a step without a row means; you are asked where it looks like zero
coverage: 0.9 # the share of true values that the forecast interval should hold; null gives no interval
mean: auto # forecast the expected value, not the median; follows the loss, or else true if many values are zero, or intermittent if only in some series
lags: auto # past steps that the network sees
history: auto # known steps that a window needs; with fewer than lags, it is padded
calendar: auto # any of: hour, weekday, month, year (the position in it), last_year (the values 52 weeks before)
center: auto # see each window in its own level and amplitude; off for model=linear
shortcut: auto # with center: networks correct a linear forecast, and predict the interval's bounds too
pretrained: auto # follows the model: alone for chronos, blend for blend, else null
