# How the file is written. You are asked for these only where the file leaves them open.
header: null # false: there is none, and the columns are called 1, 2, ...
encoding: utf-8
decimal: null # point or comma
day_first: null # whether 01/02/2024 is 1 February
sheet: null # of a workbook
missing: [] # values that mean a missing cell, in any column: [-999,unknown]
