"""Splits, metrics, baselines and intervals."""
