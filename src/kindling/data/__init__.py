"""Files to tensors: reading, encoding, windows, images and batches."""
