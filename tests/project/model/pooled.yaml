_target_: own.Pooled
