_target_: kindling.tasks.schedules.constant
interval: step
