"""One code per image for any target, with which near-copies, groups and handedness are found as for classes."""

import numpy as np
import pandas as pd

from kindling.core.target import Target
from kindling.targets.multi_label import MultiLabelTarget

QUANTILE_COUNT = 4


def assign_strata(target: Target, targets: np.ndarray) -> np.ndarray:
    """The class, the rarest label, or the quartile of the first number; -1 where that is unknown."""
    if targets.ndim == 1:
        return targets
    if isinstance(target, MultiLabelTarget):
        has_label = targets == 1
        rarest = np.where(has_label, has_label.sum(axis=0), np.inf).argmin(axis=1)
        return np.where(target.find_known(targets), np.where(has_label.any(axis=1), rarest + 1, 0), -1)
    quantiles = pd.Series(targets[:, 0]).rank(pct=True)
    return (np.ceil(QUANTILE_COUNT * quantiles) - 1).fillna(-1).to_numpy(dtype=int)


def get_class_codes(targets: np.ndarray) -> np.ndarray:
    """Unlike strata, these mean the same in every set of images. They are -1 unless the targets are classes."""
    return targets if targets.ndim == 1 else np.full(len(targets), -1)
