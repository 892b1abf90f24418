"""A run's directory and what it stores: checkpoints, the model, provenance and migrations."""
