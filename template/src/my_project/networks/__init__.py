"""Plain `nn.Module` classes."""
