_target_: own.Supervised
