"""Fit any LightningModule: run folder, checkpoints, resume, TensorBoard and device."""
