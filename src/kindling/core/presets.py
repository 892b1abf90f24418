"""Tables of default settings by the size of the data."""

from typing import Any

import numpy as np


def select_row(keys: tuple[str, ...], rows: dict[int, tuple], sample_count: int) -> dict[str, Any]:
    """The values for `keys` in the last row that applies. `rows` are keyed by their minimum sample count."""
    threshold = max(minimum for minimum in rows if minimum <= sample_count)
    return dict(zip(keys, rows[threshold], strict=True))


def interpolate(points: dict[int, int], sample_count: int) -> int:
    """Linear between `points`, which are keyed by sample count, and constant outside them."""
    return int(np.interp(sample_count, list(points), list(points.values())) + 1e-6)
