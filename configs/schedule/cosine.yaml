_target_: kindling.tasks.schedules.cosine
warmup: 0.05 # the share of updates over which the learning rate rises
total_steps: auto
interval: step
