"""Build a `Panel` from the rows of a file, and refuse rows that do not fit one calendar."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.series import checks
from kindling.data.series.calendar import NO_STEP, Calendar
from kindling.data.series.columns import LongRows
from kindling.data.series.frequency import Frequency
from kindling.data.series.panel import MAX_STEPS, Panel
from kindling.data.series.spellings import merge_id_spellings
from kindling.data.series.timestamps import DAY, Timestamps, list_time_columns, to_seconds

MAX_VALUES = 200_000_000  # steps of all series, times their columns
SPARSEST = 20  # steps per row. With more, the rows are events and no series, unless the other steps are zeros.

Where = Callable[[int], str]  # tells the user where to find a row


def read_panel(rows: LongRows, *, ahead: int, known: Frequency | None, season: int | None = None) -> Panel:
    """`known` is the frequency of a trained model."""
    rows, id_notes = merge_id_spellings(rows)
    columns, source = rows.columns, rows.sheets[0].source
    observed = ~np.isnan(rows.target)
    _validate_on_grid(rows, observed, least=1 if known else 3)
    calendar, steps, notes = _number_steps(rows, observed, known, season)
    observed &= steps != NO_STEP
    origin = steps[observed].min()
    steps = np.where(steps == NO_STEP, -1, steps - origin).astype(np.int32)

    present = np.bincount(rows.series[observed], minlength=len(rows.ids)) > 0
    if not present.all():
        empty = ", ".join(rows.ids[~present].iloc[0])
        notes.append(f"{(~present).sum():,} series have no value at all and are left out, such as {empty}.")
    series = np.append(np.where(present, present.cumsum() - 1, -1), -1).astype(np.int32)[rows.series]
    first, end = _find_spans(series[observed], steps[observed], present.sum())
    if columns.absent == "zero":  # A product that sold nothing lately has not ended.
        end[:] = end.max()
    inputs = [*columns.features, *columns.known]
    _validate_size(end - first, end.max(), int(observed.sum()), rows, calendar.frequency, 1 + len(inputs), ahead)

    sizes = end - first + ahead
    start = sizes.cumsum() - sizes
    kept = (series >= 0) & (steps >= first[series]) & (steps < (end + ahead)[series])
    positions = (start - first).astype(np.int32)[series[kept]] + steps[kept]
    grid = origin + np.arange(end.max() + ahead)
    values = np.full((sizes.sum(), 1 + len(inputs)), np.nan)
    has_row = np.zeros(len(values), dtype=bool)
    has_row[positions] = True
    for column, name in enumerate([None, *inputs]):
        values[positions, column] = (rows.target if name is None else rows.inputs(name))[kept]
    if has_row.sum() < len(positions):
        notes += _merge_repeats(values, rows, np.flatnonzero(kept), positions, calendar.clock(grid)[steps[kept]])

    attributes = np.full((len(first), len(columns.attributes)), np.nan)
    for column, name in enumerate(columns.attributes):
        cells = rows.inputs(name)
        given = kept & ~np.isnan(cells)
        attributes[series[given], column] = cells[given]

    line = Panel(
        calendar=calendar,
        grid=grid,
        ids=rows.ids[present].reset_index(drop=True),
        first=first,
        end=end,
        start=start,
        shift=_describe_shifts(
            calendar, grid, rows.stamps, np.flatnonzero(observed & (steps == (end - 1)[series])), series, steps
        ),
        values=values,
        has_row=has_row,
        attributes=attributes,
        closed=calendar.closed(grid, np.bincount(steps[observed], minlength=len(grid)) > 0),
        step_of_row=np.where(kept & (steps < end[series]), steps, -1),
        notes=[*rows.stamps.notes, *(note for sheet in rows.sheets for note in sheet.notes), *id_notes, *notes],
    )
    absent = ~has_row
    absent[(start + end - first)[:, None] + np.arange(ahead)] = False
    if columns.absent == "zero":
        values[absent, 0] = 0
    elif columns.absent is None and absent.any():
        checks.validate_no_omitted_zeros(
            line.target, absent & ~line.closed[line.steps()], source, calendar.frequency.step
        )
    return line


def _validate_on_grid(rows: LongRows, observed: np.ndarray, *, least: int) -> None:
    columns = rows.columns
    for blank, what, names in (
        (rows.stamps.codes < 0, "time", list_time_columns(columns.time)),
        (rows.series < 0, "id", columns.id),
    ):
        if (wrong := observed & blank).any():
            place, listed = rows.where(int(wrong.argmax())), " and ".join(map(repr, names))
            raise UserError(f"{place} has a value but no {what} in {listed}. Fill it in or delete the row.")
    if np.count_nonzero(np.bincount(rows.stamps.codes[observed])) < least:
        source, name = rows.sheets[0].source, columns.values[0]
        raise UserError(f"{source} has too few times with a value of {name!r} to be a series.")


def _number_steps(
    rows: LongRows, observed: np.ndarray, known: Frequency | None, season: int | None
) -> tuple[Calendar, np.ndarray, list[str]]:
    """The calendar of the rows from the first target to the last, and the step of every row on it."""
    codes = rows.stamps.codes
    inside = (codes >= codes[observed].min()) & (codes <= codes[observed].max()) & (rows.series >= 0)
    stamps = rows.stamps.take(inside)
    _validate_no_stray_times(stamps, lambda index: rows.where(np.flatnonzero(inside)[index]))
    series = rows.series[inside] if len(rows.ids) > 1 else None
    calendar = Calendar.fit(stamps, series=series, known=known, season=season, source=rows.sheets[0].source)

    steps = calendar.steps(rows.stamps)
    if not (closed := inside & (steps == NO_STEP)).any():
        return calendar, steps, []
    stray = f"{rows.where(int(closed.argmax()))} is at a time of the week that the series does not have"
    if closed.sum() > 0.1 * inside.sum():
        raise UserError(f"{stray}.")
    return calendar, steps, [f"{stray}. Such rows are left out: {closed.sum():,}."]


def _validate_no_stray_times(stamps: Timestamps, where: Where) -> None:
    """A few stamps that lie further from the rest than the rest is long are taken for typing mistakes."""
    moments = stamps.moments
    if len(moments) < 10:
        return
    few = max(1, len(moments) // 50)
    gaps = np.diff(moments)
    widest = int(gaps.argmax())
    unit, word = (DAY, "days") if stamps.dated else (1, "steps")
    if gaps[widest] > max(moments[-1 - few] - moments[few], 31 * unit) and not few <= widest < len(gaps) - few:
        stray = widest if widest < few else widest + 1
        place = where(int(np.argmax(stamps.codes == stray)))
        raise UserError(
            f"{place} lies {gaps[widest] // unit:,} {word} from the other times. Correct or delete that row."
        )


def _find_spans(series: np.ndarray, steps: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each series' first step, and the step after its last."""
    first, last = np.full(count, steps.max()), np.zeros(count, dtype=steps.dtype)
    np.minimum.at(first, series, steps)
    np.maximum.at(last, series, steps)
    return first.astype(np.int64), last.astype(np.int64) + 1


def _validate_size(
    lengths: np.ndarray, span: int, observed: int, rows: LongRows, frequency: Frequency, columns: int, ahead: int
) -> None:
    source = rows.sheets[0].source
    sparsest = np.inf if rows.columns.absent == "zero" else SPARSEST
    if span > MAX_STEPS or lengths.sum() > sparsest * observed:
        zeros = "" if span > MAX_STEPS else ", or add data.absent=zero if a step without a row means zero"
        raise UserError(
            f"{source}: {observed:,} times spread over {max(span, lengths.sum()):,} steps of one {frequency.step}. The "
            f"limit is {MAX_STEPS:,} steps, and {SPARSEST} per row. Sum or average the rows to a regular, longer "
            f"step{zeros}."
        )
    if (values := (lengths + ahead).sum() * columns) > MAX_VALUES:
        raise UserError(
            f"{source}: its series and their horizons hold {values:,} values; the limit is {MAX_VALUES:,}. "
            "Use fewer series or columns, or a lower data.horizon."
        )


def _merge_repeats(
    values: np.ndarray, rows: LongRows, kept: np.ndarray, positions: np.ndarray, clock: pd.DatetimeIndex
) -> list[str]:
    """Combine the rows that share a position, in `values`. The last three arguments have an entry per kept row."""
    columns = rows.columns
    shared = np.flatnonzero(np.bincount(positions)[positions] > 1)
    kept, positions, clock = kept[shared], positions[shared], clock[shared]
    names = [*columns.features, *columns.known]
    cells = pd.DataFrame(np.column_stack([rows.target[kept], *(rows.inputs(name)[kept] for name in names)]))
    groups = cells.groupby(positions)
    merged = groups.sum(min_count=1) if columns.repeats == "sum" else groups.mean()
    for column, name in enumerate(names, start=1):
        if name in columns.levels:
            merged[column] = groups[column].max()
        elif name in columns.known:  # Two sales at one price do not double the price.
            merged[column] = groups[column].mean()
    values[merged.index] = merged.to_numpy()
    extra = len(kept) - len(merged)
    if columns.repeats:
        return [f"Rows that share a time became their {columns.repeats}: {extra:,} rows fewer."]

    differ = (groups.max() > groups.min()).any(axis=1)
    times = pd.DatetimeIndex(pd.Series(clock).groupby(positions).first()[differ])
    # Where clocks go back, one hour of a Sunday night is written twice.
    clocks_back = (times.day_of_week == 6) & (times.hour < 4) & times.month.isin([3, 4, 9, 10, 11])
    timed = (rows.stamps.clock % DAY != rows.stamps.clock[0] % DAY).any()
    if len(times) and not (timed and clocks_back.all() and times.floor("h").nunique() == times.year.nunique()):
        one, other = kept[positions == differ.idxmax()][[0, -1]]
        raise UserError(
            f"{rows.where(one)} and {rows.where(other)} give different values for one time ({len(times):,} such "
            f"times). {checks.suggest_repeats_option(rows, kept, positions)}"
        )
    return [f"{extra:,} rows repeat a time, and count once."]


def _describe_shifts(
    calendar: Calendar,
    grid: np.ndarray,
    stamps: Timestamps,
    last_rows: np.ndarray,
    series: np.ndarray,
    steps: np.ndarray,
) -> np.ndarray:
    """Weekly series may each keep their own weekday, which the row of the last target shows."""
    shift = np.zeros(series.max() + 1, dtype=np.int64)
    if len(shift) > 1 and calendar.frequency.seconds > DAY:
        own = stamps.clock[stamps.codes[last_rows]] // DAY * DAY
        shift[series[last_rows]] = own - to_seconds(calendar.clock(grid[steps[last_rows]]))
    return shift
