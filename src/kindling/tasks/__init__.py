"""LightningModules: a network, a loss and an optimizer."""
