"""Plain `nn.Module` classes, and functions that build and run them."""
