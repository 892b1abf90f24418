"""Interfaces, the config and shared utilities. They import nothing else of the package."""
