_target_: my_project.data.spirals.Spirals
sample_count: 2000
noise: 0.1 # the standard deviation of each coordinate
seed: 0
