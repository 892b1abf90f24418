"""What deserves a second look: inputs that give the target, and cells unlike those in training."""

import numpy as np
import pandas as pd

from kindling.data.notes import format_names
from kindling.data.sheet import Sheet
from kindling.data.sheet.sheet import format_option
from kindling.data.table.columns import Column, get_column_values, list_slots
from kindling.data.table.levels import find_level_codes

MAX_CHECKED_ROWS = 5000
MAX_CHECKED_NUMBERS = 300
MAX_FORMULA_ERROR = 0.002  # of the target's standard deviation
FORMULA_ROW_SHARE = 0.95  # A formula may fail on the other rows.


def list_leak_warnings(
    inputs: np.ndarray, targets: np.ndarray, train: np.ndarray, columns: list[Column], dropped: list[str]
) -> list[str]:
    """`dropped` is the present value of `data.drop`, which each remedy extends."""
    if names := find_target_copies(inputs, targets, train, columns):
        return [
            f"Warning: {name} alone gives the target. "
            f"If it is not known in advance, add {format_option('data.drop', [*dropped, name])}."
            for name in names
        ]
    if names := find_formula_columns(inputs, targets, train, columns):
        remedy = f"If they are not known in advance, add {format_option('data.drop', [*dropped, *names])}."
        return [f"Warning: the target is a sum or product of {format_names(names)}. {remedy}"]
    return []


def find_target_copies(inputs: np.ndarray, targets: np.ndarray, train: np.ndarray, columns: list[Column]) -> list[str]:
    """The columns that alone give the target: once the rows are sorted by one, neighbours have the same target."""
    rows = np.random.default_rng(0).permutation(train)[:MAX_CHECKED_ROWS]
    classes = targets.ndim == 1
    ranks = pd.Series(targets[rows].ravel()).rank().to_numpy()

    def jumps(order: np.ndarray) -> np.ndarray:
        steps = np.diff(ranks[order])
        return steps != 0 if classes else steps**2

    by_chance = jumps(np.arange(len(rows)))
    if len(columns) < 2 or np.count_nonzero(by_chance) < 20:
        return []
    kinds, found = {column["name"]: column["kind"] for column in columns}, []
    for position, (name, part, *_) in enumerate(slot for slots in list_slots(columns) for slot in slots):
        if part not in ("value", "code") or kinds[name] == "date":
            continue
        cells = inputs[rows, position]
        order = np.argsort(cells, kind="stable")
        tied = np.diff(cells[order]) == 0
        is_code = part == "code" or tied.mean() > 0.9
        left = jumps(order)[tied] if is_code else jumps(order)
        if len(left) >= len(rows) / 2 and left.mean() < (0.02 if classes else 0.001) * by_chance.mean():
            found.append(name)
    return found


def find_formula_columns(
    inputs: np.ndarray, targets: np.ndarray, train: np.ndarray, columns: list[Column]
) -> list[str]:
    """Two or more numeric columns whose weighted sum or product is the numeric target."""
    rows = np.random.default_rng(0).permutation(train)[:MAX_CHECKED_ROWS]
    offsets = {column["name"]: column["offset"] for column in columns if column["kind"] == "number"}
    positions = {name: index for index, (name, _) in enumerate(list_slots(columns)[0]) if name in offsets}
    if targets.ndim == 1 or not 2 <= len(positions) <= min(MAX_CHECKED_NUMBERS, len(rows) / 4):
        return []
    numbers = inputs[np.ix_(rows, list(positions.values()))].astype(float) + [offsets[name] for name in positions]
    names, numbers, y = np.array(list(positions)), np.nan_to_num(numbers), targets[rows, 0]
    found = names[_find_summands(numbers, y)]
    if not len(found) and (y > 0).mean() > 0.5:
        numbers, y = numbers[y > 0], y[y > 0]
        is_positive = (numbers > 0).all(axis=0)
        found = names[is_positive][_find_summands(np.log(numbers[:, is_positive]), np.log(y))]
    return found.tolist() if len(found) > 1 else []


def _find_summands(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mask of the columns in an exact linear formula for `y`. It is empty if there is no such formula."""
    design = np.column_stack([(x - x.mean(axis=0)) / x.std(axis=0).clip(1e-30), np.ones(len(y))])
    kept = np.arange(len(y))
    for _ in range(3):
        weights = np.linalg.lstsq(design[kept], y[kept])[0]
        errors = np.abs(design @ weights - y)
        kept = errors.argsort()[: round(FORMULA_ROW_SHARE * len(y))]
    tolerance = MAX_FORMULA_ERROR * y[kept].std()
    return (np.abs(weights[:-1]) > tolerance) & (np.sqrt(np.mean(errors[kept] ** 2)) < tolerance)


def describe_unfamiliar_cells(sheet: Sheet, columns: list[Column]) -> list[str]:
    """A line for each column with cells of a kind that training did not have."""
    lines = []
    for column in columns:
        values = get_column_values([sheet], column)
        blank = values.isna() | (values == "")
        had_blanks = column.get("blanks") or "" in column.get("levels", ())
        counts = [f"{blank.sum():,} blank"] if blank.all() or (blank.any() and not had_blanks) else []
        if column["kind"] == "category" and len(
            unseen := values[~blank & (find_level_codes(values, column["levels"]) < 0)]
        ):
            counts.append(f"{len(unseen):,} in a category that the model does not know, such as {unseen.iloc[0]!r}")
        if "range" in column:
            least, most = column["range"]
            far = (values - values.clip(least, most)).abs() > (most - least) / 2
            if far.any():
                counts.append(
                    f"{far.sum():,} far outside the range in training, the first in {sheet.where(far.argmax())}"
                )
        if counts:
            lines.append(f"{column['name']}, of {len(values):,} cells: {'; '.join(counts)}.")
    return lines
