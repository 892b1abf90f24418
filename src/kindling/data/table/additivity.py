"""Whether a skewed target should keep its scale, where it would otherwise be learned as its logarithm."""

import numpy as np
import torch
from scipy import sparse

from kindling.core.split import Indices
from kindling.data.sheet import Sheet
from kindling.data.table.columns import Column, encode_columns, list_slots
from kindling.data.table.ridge import FOLD_COUNT, fit_ridge
from kindling.networks.scaling import Scaler

MAX_CHECKED_ROWS = 5000
MAX_ONE_HOT = 250
MAX_ADDITIVE_ERROR = 0.1  # the share of the target's variance that a linear fit may leave


def is_additive(sheet: Sheet, columns: list[Column], targets: np.ndarray, train: Indices) -> bool:
    """Whether a skewed target is close to a linear function of the inputs, which its logarithm would bend."""
    rows = np.random.default_rng(0).permutation(train)[:MAX_CHECKED_ROWS]
    columns = [
        column for column in columns if column["kind"] != "text" and len(column.get("levels", ())) <= MAX_ONE_HOT
    ]
    if not columns or len(rows) < FOLD_COUNT:
        return False
    numbers, categories = list_slots(columns)
    inputs = torch.from_numpy(encode_columns([sheet], columns)[rows])
    scaler = Scaler(len(numbers), [count for *_, count in categories], clip=False)
    scaler.fit(inputs)
    design = sparse.csr_array(np.column_stack([scaler(inputs).numpy(), np.ones(len(rows))]))
    folds, values = np.arange(len(rows)) % FOLD_COUNT, targets[rows]
    logs = np.log(values + np.quantile(values[values > 0], 0.05) * (values.min() <= 0))
    linear, logarithmic = (fit_ridge(design, each - each.mean(), folds) for each in (values, logs))
    return linear.error < min(MAX_ADDITIVE_ERROR, logarithmic.error)
