_target_: ordinary.Regressor
