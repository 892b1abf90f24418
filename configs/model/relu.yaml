_target_: kindling.networks.mlp.MLP
activation: relu
width: auto # units per hidden layer
depth: auto # hidden layers: 3, or 2 for a single series or a small table
dropout: auto # 0, or 0.1 for a series with known numbers that keep moving
skip: auto # the head sees the inputs too, which adds a linear model to the network
embedding: auto # learned values added per numeric input; null feeds numbers as they are
bins: auto # those values are linear within each of this many quantile bins; null makes them cosines
frequency: auto # of such cosines at the start; higher ones follow finer detail
numbers: auto # how many of the inputs are numeric
stack: true # members and folds may train side by side
