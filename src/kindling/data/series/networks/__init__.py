"""The `nn.Module` classes of series. As with `kindling.networks`, a checkpoint may name them without `trust`."""
