_target_: own.SequenceData
batch_size: 16
labels: 0.75
