"""What a run records about each call of `trainer.fit`."""

from dataclasses import dataclass, field
from typing import Any

Curves = dict[str, list[tuple[int, float]]]  # by tag: (update, value)


@dataclass(frozen=True)
class FitResult:
    seconds: float
    updates: int
    best_epochs: list[int]  # of each network in the module, counted from 1
    curves: Curves
    monitor: str | None = None  # the logged key that chose those epochs
    best_scores: list[float] = field(default_factory=list)  # its values there
    logged: dict[str, float] = field(default_factory=dict)  # every key's value there
    epochs: int = 0
    maximize: bool | None = None  # whether a higher `monitor` is better; None in a run of format 1 or 2
    is_final: bool = False  # whether the weights are those at the end of the fit, such as an average
    checkpoint: dict[str, Any] = field(default_factory=dict)  # of a user's module: the weights and all other state

    def get_epoch_count(self) -> int:
        """Runs of earlier formats may lack `epochs`."""
        return self.epochs or max(1, *self.best_epochs)
