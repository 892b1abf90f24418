"""What a split must know about a table's rows: their groups, their duplicates and their order in time."""

from typing import TYPE_CHECKING

import numpy as np

from kindling.core.errors import UserError
from kindling.data.sheet.sheet import format_option
from kindling.data.table import deduplication, order, roles, subjects
from kindling.data.table.columns import read_column

if TYPE_CHECKING:
    from kindling.data.table.source import Table


def apply_split_keys(table: Table, *, group: str | None, time: str | None) -> None:
    if group:
        _group_by_column(table, table.sheets[0].find(group))
    elif table.rules_version > 2 and time in ("auto", None):
        _group_by_subject(table)
    _find_copies(table)
    if table.samples.groups is not None and not group:
        assert table.samples.originals is not None
        table.samples.groups = subjects.merge_copies(table.samples.groups, table.samples.originals)
    if time == "auto" and table.samples.groups is None:
        time = order.find_time_column(table.sheets)
    if time and time != "auto":
        steps = order.read_time_steps(table.sheets, time)
        if table.rules_version > 2:
            steps = order.split_busy_steps(steps)
        table.samples.steps = np.column_stack([steps, steps])
        table.samples.observed = np.sort(steps[table.samples.labelled])
        held_out = "validated" if table.samples.test is not None else "tested"
        table.notes.append(f"The latest rows by {time} are {held_out} on. evaluation.time=null splits at random.")


def _group_by_column(table: Table, column: str) -> None:
    names, test = read_column(table.sheets, column, "category"), table.samples.test
    groups = subjects.assign_groups(names)
    if test is not None and (both := np.isin(groups, groups[~test]) & test).any():
        raise UserError(f"evaluation.group: {column} {names[both].iloc[0]!r} is in data.path and data.test_path.")
    table.samples.groups = groups
    table.features = [name for name in table.features if name != column]
    table.notes.append(f"Rows with the same {column} stay on one side: {len(np.unique(groups)):,} groups.")


def _group_by_subject(table: Table) -> None:
    """Keep a repeated subject's rows on one side, if they share their target."""
    sheet, test = table.sheets[0], table.samples.test
    excluded = {*table.target_names, *table.categories, *(table.text or ())}
    candidates = [name for name in sheet.names if name not in excluded]
    searches = (subjects.find_subjects(table.sheets, candidates, *pair) for pair in table.answers.list_single_targets())
    found = next(filter(None, searches), None)
    # A lookup table has nothing else to learn from.
    if found is None or list(roles.select_inputs(table.roles)) == [found.column]:
        return
    if table.to_predict and subjects.has_known_subjects(table.to_predict, found):
        return
    what = f"{'part of ' * found.is_part}{found.column}"
    remedy = format_option("data.categories", [*table.categories, found.column])
    groups = subjects.assign_groups(found.names)
    if test is not None and (shared := np.isin(groups, groups[~test]) & test).any():
        raise UserError(
            f"Rows with the same {what} have the same {table.answers.name}, and {shared.sum():,} rows of "
            "data.test_path share theirs with data.path. To score new subjects, remove those rows or leave "
            f"data.test_path out. To score known ones, add {remedy}."
        )
    table.samples.groups = groups
    is_key = found.is_named or table.roles.get(found.column) == "category"
    if is_key and found.column in table.roles and not (table.inherited or table.by_hand):
        table.roles[found.column] = roles.ID
    table.notes.append(
        f"Rows with the same {what} have the same {table.answers.name}, so they stay on one side: "
        f"{len(np.unique(groups)):,} groups. If new rows will come from the same groups, add {remedy}."
    )


def _find_copies(table: Table) -> None:
    """A split keeps copies together. So it does not train on those of the user's test rows."""
    table.samples.originals = originals = deduplication.find_originals(table.cells, table.answers.values)
    training_count = len(table.sheets[0])
    if within := (originals[:training_count] != np.arange(training_count)).sum():
        table.notes.append(f"Rows that are copies of others: {within:,}. Each stays on the side of its original.")
    across = (originals[training_count:] < training_count).sum()
    if across > 0.95 * len(table.sheets[-1]):
        raise UserError(f"{across:,} rows of data.test_path are in data.path too. Delete them from there.")
    if across:
        table.notes.append(f"Test rows with a copy in data.path: {across:,}. Those copies are not trained on.")
