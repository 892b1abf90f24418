_target_: examples.reinforcement.reinforce.Episodes
batch_size: 16 # episodes played for each update
updates_per_epoch: 10
validation: 30 # episodes played after each epoch, to pick the best policy
test: 100 # episodes played at the end, and by predict
