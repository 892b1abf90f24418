_target_: own.Manual
