"""Kindling: train a network, compare it with simple baselines, and keep one file that predicts.

result = kindling.train("model=relu", data=frame, target="price")
kindling.load(result.folder).predict(new_frame)
"""

lazy from kindling.core.errors import UserError
lazy from kindling.notebook import train
lazy from kindling.runs.loading import load
lazy from kindling.runs.model import Model

__all__ = ["Model", "UserError", "load", "train"]
