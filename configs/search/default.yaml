# What `tune` varies. A key that the data or model does not have is passed over.
#   choices: one of these values
#   range:   a number between these two; with `log: true`, drawn evenly in its logarithm
#   times:   the default multiplied by one of these
updates: { times: [0.5, 1, 2, 3] }
model:
  activation: { choices: [relu, sigmoid] }
  depth: { choices: [0, 1, 2, 3, 4] } # 0 is the linear family
  width: { times: [0.5, 1, 2] }
  embedding: { choices: [null, 4, 8] }
  bins: { choices: [8, 16, 32, 64] }
  dropout: { choices: [0.0, 0.05, 0.15, 0.3] }
optimizer:
  lr: { range: [0.001, 0.06], log: true }
  weight_decay: { range: [0.003, 1.0], log: true }
data:
  lags: { times: [0.25, 0.5, 1, 2] }
