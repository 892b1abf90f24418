_target_: ordinary.Indexed
