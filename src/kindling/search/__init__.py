"""Several runs: a hyperparameter search, or an experiment."""
