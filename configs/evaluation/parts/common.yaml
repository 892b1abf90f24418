seed: 0 # of the splits; runs that share it are scored on the same samples
validation: auto # the share of training samples that picks each member's best epoch; 0 keeps the last epoch
group: null # a column, such as a customer, whose rows stay on one side; for images, folder, prefix or a pattern
time: auto # of a table: the date column by which the latest rows are tested; null splits at random
