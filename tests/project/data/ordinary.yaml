_target_: ordinary.Data
