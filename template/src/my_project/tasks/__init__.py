"""LightningModules that turn a batch into a loss."""
