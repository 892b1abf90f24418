"""Implementations of `Target`, each with its loss, activation, calibration, metrics and output columns."""
