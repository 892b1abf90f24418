"""The reader that tables and series share: a user's file as columns of numbers, dates or text."""

import difflib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.core.overrides import parse_names
from kindling.data.sheet.column import Column, as_numbers
from kindling.data.sheet.dates import may_be_year_first, read_dates
from kindling.data.sheet.grid import Grid
from kindling.data.sheet.layout import normalize_name
from kindling.data.sheet.numbers import BOUND, NUMERAL, read_numbers
from kindling.data.sheet.readers import read_file, read_frame
from kindling.data.sheet.readings import FEW, NEARLY_ALL, are_nearly_all, is_missing
from kindling.data.sheet.unpivot import unpivot_grid

Kind = Literal["number", "date", "text", "empty"]
DEFAULT = Format()
LARGEST = float(np.finfo(np.float32).max)


class Sheet:
    """Named columns, read on demand. What cannot be read with certainty raises `UserError`."""

    def __init__(self, grid: Grid, format: Format, hint: Format) -> None:
        self.source = grid.source
        self.format = replace(format, missing=[*format.missing, *hint.missing])  # completed as columns are read
        self.notes: list[str] = []  # what the user should know about the columns that were read so far
        self._grid, self._given, self._hint = grid, format, hint
        self._droppable: set[str] = set()
        self._kinds: dict[str, Kind] = {}
        self._numbers: dict[str, np.ndarray] = {}
        self._columns: dict[str, Column] = {}
        if not len(self):
            raise UserError(f"{self.source} has no rows of data.")
        positions: dict[str, int] = {}
        for position, column in enumerate(grid.columns):
            if not column.name and column.cells.null_count == len(self):
                continue  # left by separators at the ends of lines
            column.name = name = column.name or f"Unnamed: {position}"  # as pandas calls it
            if (first := positions.setdefault(normalize_name(name), position)) != position:
                raise UserError(f"{self.source}: columns {first + 1} and {position + 1} are both {name!r}. Rename one.")
            self._columns[normalize_name(name)] = column.without(self.format.missing) if self.format.missing else column
        self.names = [column.name for column in self._columns.values()]

    @classmethod
    def read(
        cls,
        path: str | Path | pd.DataFrame,
        format: Format = DEFAULT,
        *,
        hint: Format | None = None,
        expect: Sequence[str] = (),
        can_drop: bool = False,
        keep_empty_rows: bool = False,
    ) -> Sheet:
        """Read a CSV, TSV, Parquet or XLSX file, a directory of Parquet files, or a DataFrame.

        `hint` is the `format` of a related file, and decides only what this one leaves open. `expect` are names of
        columns, which help to find the header. With `can_drop`, messages offer `data.drop` for the other columns.
        With `keep_empty_rows`, a row such as `,,` among the others stays, so that predictions line up with the file.
        """
        hint = hint or DEFAULT
        if isinstance(path, pd.DataFrame):
            grid = read_frame(path, "the DataFrame", first_row=0)
        else:
            grid = read_file(Path(path).expanduser(), format, hint, expect, keep_empty_rows=keep_empty_rows)
        sheet = cls(grid, format, hint)
        if can_drop:
            sheet._droppable = set(sheet.names) - {sheet.find(name) for name in expect if sheet.has(name)}
        return sheet

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, *, hint: Format | None = None) -> Sheet:
        """Every row is kept. A named or dated index becomes a column."""
        return cls.read(frame, hint=hint)

    def unpivot(
        self, keys: Mapping[str, str], labels: Sequence[str], *, key_name: str, value_name: str, row_name: str
    ) -> Sheet:
        """One row per filled cell of the columns in `keys`, which maps their names to the text for `key_name`.

        The columns `labels` are repeated, and so is the 1-based row number as `row_name` unless that name is taken.
        """
        repeated = [self._column(name) for name in labels]
        if not self.has(row_name):
            repeated.append(Column(row_name, pa.chunked_array([np.arange(1, len(self) + 1, dtype=np.int32)])))
        written = {column.name: column for column in self._grid.columns}  # A cell in `missing` keeps its row.
        values = [written[self._read_column(name).name] for name in keys]
        grid = unpivot_grid(self._grid, repeated, values, list(keys.values()), key_name, value_name)
        return Sheet(grid, self._given, self._hint)

    def __len__(self) -> int:
        return len(self._grid.places)

    def where(self, row: int) -> str:
        """Where the user finds the 0-based data row."""
        return self._grid.where(row)

    def refuse(self, name: str, wrong: np.ndarray, problem: str) -> None:
        """Raise a `UserError` that names the first wrong cell of a column, if there is one."""
        self._grid.refuse(self._column(name), wrong, problem)

    def has(self, name: str) -> bool:
        return normalize_name(name) in self._columns

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self._column(name).name

    def find_all(self, names: str | Sequence[str] | None) -> list[str]:
        """The columns that an option names. Text such as `[a,b]` is a list, unless a column has that very name."""
        if isinstance(names, str) and self.has(names):
            return [self.find(names)]
        return list(dict.fromkeys(map(self.find, parse_names(names, min_count=1))))

    def kind(self, name: str) -> Kind:
        """What a column holds. Stray cells among numbers or dates are refused rather than making it text."""
        column = self._read_column(name)
        if column.name not in self._kinds:
            self._kinds[column.name] = self._find_kind(column)
        return self._kinds[column.name]

    def find_filled(self, name: str) -> np.ndarray:
        """Which cells are not blank."""
        return self._column(name).codes >= 0

    def text(self, name: str) -> pd.Series:
        """Stripped strings. Only blank cells are missing: None and NA can be categories."""
        return self._read_column(name).text()

    def codes(self, name: str) -> tuple[np.ndarray, pd.Index]:
        """Like `text` in less memory: each cell's position among the distinct texts (-1 if blank), and those."""
        column = self._read_column(name)
        return column.codes, pd.Index(column.distinct.iloc[:-1])

    def numbers(self, name: str) -> np.ndarray:
        """float64, with NaN for missing cells. The array is kept for the next call, and so is read-only."""
        column = self._read_column(name)
        if column.name not in self._numbers:
            self._numbers[column.name] = self._read_numbers(column)
            self._numbers[column.name].setflags(write=False)
        return self._numbers[column.name]

    def dates(self, name: str) -> pd.DatetimeIndex:
        """NaT for missing cells. Stamps written with UTC offsets come back in UTC."""
        codes, moments, _ = self.date_codes(name)
        return moments[codes]

    def clock(self, name: str) -> pd.DatetimeIndex:
        """Like `dates`, but the wall-clock time as written, without a zone."""
        codes, _, clock = self.date_codes(name)
        return clock[codes]

    def date_codes(self, name: str) -> tuple[np.ndarray, pd.DatetimeIndex, pd.DatetimeIndex]:
        """Like `dates` and `clock` in less memory: each cell's position in two short indexes, and those two."""
        column = self._read_column(name)
        if pa.types.is_timestamp(column.cells.type):
            codes, native = pd.factorize(column.cells.to_pandas(), use_na_sentinel=False)
            return codes, native.as_unit("us"), native.as_unit("us").tz_localize(None)

        def refuse(wrong: np.ndarray, problem: str) -> None:
            self._grid.refuse(column, wrong[column.codes], problem)

        readings, offsets = column.stamps
        day_first = readings.favours_second if self._given.day_first is None else self._given.day_first
        if day_first is None and readings.ambiguous.any():
            day_first = self._hint.day_first if self._file_has_day_first is None else self._file_has_day_first
            if day_first is None:
                remedy = "Add data.day_first=true if the day comes first, or data.day_first=false if the month does."
                refuse(readings.ambiguous, f"is ambiguous, as no day in the column is above 12. {remedy}")
        times = readings.second if day_first else readings.first
        known = ~np.isnat(times)
        order = {None: "such as 2021-02-26", True: "with the day first", False: "with the month first"}[day_first]
        self._refuse_strays(column, known, f"a date {order}")
        if day_first is not None and may_be_year_first(column.distinct, times):
            refuse(known, "may start with its year. Write the years with four digits.")
        if self.format.day_first is None:
            self.format = replace(self.format, day_first=day_first)
        clock = pd.DatetimeIndex(times)
        if np.isnat(offsets).all():
            return column.codes, clock, clock
        refuse(known & np.isnat(offsets), "has no UTC offset, but other stamps do. Give all or none one.")
        return column.codes, (clock - offsets).tz_localize("UTC"), clock

    def _column(self, name: str) -> Column:
        if column := self._columns.get(normalize_name(name)):
            return column
        nearest = difflib.get_close_matches(normalize_name(name), self._columns, n=1, cutoff=0.5)
        guess = f" Did you mean {self.find(nearest[0])!r}?" if nearest else ""
        listed = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
        raise UserError(f"{self.source} has no column {name!r}.{guess} Its columns are: {listed}")

    def _read_column(self, name: str) -> Column:
        column = self._column(name)
        if column.error:
            raise UserError(column.error + self._suggest_drop(column))
        return column

    def _suggest_drop(self, column: Column) -> str:
        if column.name not in self._droppable:
            return ""
        return f" To leave the column out, add {format_option('data.drop', [column.name])}."

    def _find_kind(self, column: Column) -> Kind:
        if pa.types.is_timestamp(column.cells.type) and column.cells.null_count < len(self):
            return "date"
        if column.plain_numbers is not None:
            return "empty" if np.isnan(column.plain_numbers).all() else "number"
        if is_missing(column.distinct).all():
            return "empty"
        if column.is_text and not column.contains(NUMERAL):  # This saves reading it as numbers and as dates.
            return "text"
        kind: Kind
        if column.share(read_numbers) >= 0.3 and are_nearly_all(column.distinct, column.codes, column.numbers):
            kind, readings = "number", column.numbers
        elif column.share(read_dates) >= 0.3 and are_nearly_all(column.distinct, column.codes, column.stamps[0]):
            kind, readings = "date", column.stamps[0]
        else:
            return "text"
        self._refuse_strays(column, readings.readable, f"a {kind} like the rest of the column")
        return kind

    def _read_numbers(self, column: Column) -> np.ndarray:
        values, comma = column.plain_numbers, self._uses_comma(column)
        if values is None or ("." if comma else ",") in column.marks:
            values = column.numbers.second if comma else column.numbers.first
            self._refuse_strays(column, ~np.isnan(values), "a number" + (" with a decimal comma" if comma else ""))
            if (bounds := column.distinct.str.match(BOUND).to_numpy()).any():
                example = f"{column.distinct[bounds].iloc[0]!r} is read as {values[bounds][0]:g}"
                self.notes.append(f"{bounds[column.codes].sum():,} cells of {column.name} are bounds: {example}.")
            values = values[column.codes]
        if self.format.missing:  # the cell may have said -200,0 or $-200
            values = np.where(np.isin(values, as_numbers(self.format.missing)), np.nan, values)

        too_large = (values > LARGEST) | (values < -LARGEST)
        self._grid.refuse(column, too_large, "is infinite or too large. Correct or empty it.")
        above = values[:-1] > 0
        if above.sum() > FEW and np.isclose(values[:-1].sum(where=above), values[-1], rtol=1e-9, atol=0):
            is_last = np.arange(len(self)) == len(self) - 1
            self._grid.refuse(column, is_last, "is the sum of the rows above. Delete the total.")
        return values

    def _uses_comma(self, column: Column) -> bool:
        """The option decides, or else the column, the other columns, the separator or the related file."""
        if column.pointed or not column.is_text:
            return False
        if self._given.decimal:
            return self._given.decimal == "comma"
        if not column.marks:
            return False
        comma, separator = column.favours_comma(), self._grid.separator
        if comma is None:
            if column.plain_numbers is None and not column.numbers.ambiguous.any():
                return False
            comma = self._file_uses_comma
        if comma is None:
            dotted = column.marks == "."
            if self._hint.decimal and not (dotted and separator == ","):
                comma = self._hint.decimal == "comma"
            elif separator != "," and not (dotted and separator is None):
                remedy = "has a decimal mark or a thousands mark. Add data.decimal=point or data.decimal=comma."
                self._grid.refuse(column, column.numbers.ambiguous[column.codes], f"is ambiguous: it {remedy}")
        if self.format.decimal is None:
            self.format = replace(self.format, decimal="comma" if comma else "point")
        return bool(comma)

    @cached_property
    def _file_uses_comma(self) -> bool | None:
        written = [column for column in self._columns.values() if column.marks and not column.pointed]
        numeric = [each for each in written if each.plain_numbers is not None or each.share(read_numbers) >= NEARLY_ALL]
        return _agreed([column.favours_comma() for column in numeric])

    @cached_property
    def _file_has_day_first(self) -> bool | None:
        written = [column for column in self._columns.values() if column.is_text and column.plain_numbers is None]
        return _agreed([each.stamps[0].favours_second for each in written if each.share(read_dates) >= NEARLY_ALL])

    def _refuse_strays(self, column: Column, good: np.ndarray, expected: str) -> None:
        """`good` has an entry for each distinct text."""
        strays = ~good
        strays[strays] = ~is_missing(column.distinct[strays])
        if not strays.any():
            return
        if self._grid.starts_table(int(strays[column.codes].argmax())):
            problem = f"is not {expected}. If the file holds several tables, save the one that you need on its own."
            self._grid.refuse(column, strays[column.codes], f"{problem} Otherwise, correct or empty the cell.")
        remedy = "Correct or empty the cell."
        words = column.distinct[strays]
        if len(words) <= 3 and words.str.len().max() <= 30:
            remedy += (
                f" If it stands for no value, add {format_option('data.missing', [*self._given.missing, *words])}."
            )
        remedy += self._suggest_drop(column)
        self._grid.refuse(column, strays[column.codes], f"is not {expected}. {remedy}")


def _agreed(opinions: list[bool | None]) -> bool | None:
    """The convention of the columns that show one, if they all show the same."""
    shown = set(opinions) - {None}
    return shown.pop() if len(shown) == 1 else None


def format_option(key: str, words: Sequence[str]) -> str:
    """A list option as it must be typed, so that both the shell and Hydra take the words as text."""
    quoted = [
        word if word.isidentifier() and word.isascii() else '"' + word.replace('"', r"\"") + '"' for word in words
    ]
    option = f"{key}=[{','.join(quoted)}]"
    return shlex.quote(option) if '"' in option else option
