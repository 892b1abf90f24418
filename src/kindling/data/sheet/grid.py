"""Columns that nobody has interpreted yet, and where the user finds each row."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kindling.core.errors import UserError
from kindling.data.sheet.column import Column, trim_cells
from kindling.data.sheet.layout import is_value, normalize_name

TOTAL = r"(grand |sub)?totals?:?|sum:?|summe|gesamt|totale|totaal|итого|合计|总计|合計|합계"

Block = tuple[list[pa.Array], np.ndarray]  # some rows of a file as columns of text, and each row's number there


@dataclass
class Grid:
    source: str
    columns: list[Column]  # a name is blank where the header is
    places: Sequence[int] | np.ndarray  # each row's line or row number
    unit: str = "row"  # what the user calls a record of this source
    separator: str | None = None

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.places[row]}"

    def locate_cell(self, column: Column, row: int) -> str:
        return f"{self.where(row)}, column {column.name!r}"

    def starts_table(self, row: int) -> bool:
        """Whether the row follows a blank line and holds only words, as the title or header of another table does."""
        if row == 0 or self.places[row] - self.places[row - 1] < 2:
            return False
        return not any(is_value(str(column.cells[row].as_py())) for column in self.columns)

    def refuse(self, column: Column, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            row, count = int(wrong.argmax()), int(wrong.sum())
            more = f" (first of {count:,})" if count > 1 else ""
            cell = column.distinct.iloc[column.codes[row]][:60]
            raise UserError(f"{self.locate_cell(column, row)}: {cell!r}{more} {problem}")

    def refuse_footer(self) -> None:
        """A last row that holds totals or a note would pass for data."""
        if len(self.places) < 3:
            return
        is_last = np.zeros(len(self.places), dtype=bool)
        is_last[-1] = True
        last = [normalize_name(column.cells[-1].as_py() or "") for column in self.columns]
        for column, cell in zip(self.columns[:2], last, strict=False):
            if re.fullmatch(TOTAL, cell) and column.codes[-1] not in column.codes[:-1]:
                self.refuse(column, is_last, "looks like a row of totals. Delete that row.")
        if len(last) > 1 and not is_value(last[0]) and not any(last[1:]):
            after_empty_row = all(column.cells[-2].as_py() is None for column in self.columns)
            if after_empty_row or self.places[-1] - self.places[-2] > 1:
                self.refuse(self.columns[0], is_last, "looks like a note below the table. Delete that row.")


def join_blocks(names: list[str], blocks: Iterable[Block], *, keep_empty_rows: bool) -> tuple[list[Column], np.ndarray]:
    """The columns and their rows' numbers, without repeats of the header and without empty rows at the end."""
    keep_empty_rows |= len(names) == 1  # in a lone column, an empty row is a missing value
    chunks: list[list[pa.Array]] = [[] for _ in names]
    places, length = [np.empty(0, np.uint32)], 0
    for cells, numbers in blocks:
        cells = [trim_cells(column) for column in cells]
        filled = np.zeros(len(numbers), dtype=bool)
        for column in cells:
            filled |= np.asarray(column.is_valid())
        kept = (filled | keep_empty_rows) & ~_repeats_header(names, cells)
        if (filled := filled[kept]).any():
            length = sum(map(len, places)) + int(np.flatnonzero(filled)[-1]) + 1
        for parts, column in zip(chunks, cells, strict=True):
            parts.append((column if kept.all() else column.filter(kept)).dictionary_encode())
        places.append(numbers[kept].astype(np.uint32))
    text = pa.dictionary(pa.int32(), pa.string())
    columns = [Column(name, pa.chunked_array(parts, text)[:length]) for name, parts in zip(names, chunks, strict=True)]
    return columns, np.concatenate(places)[:length]


def _repeats_header(names: list[str], cells: list[pa.Array]) -> np.ndarray:
    """Files that were joined end to end have their header several times."""
    repeats = np.zeros(len(cells[0]), dtype=bool)
    words = [position for position, name in enumerate(names) if name and not is_value(name)]
    if words:
        header = [normalize_name(name) for name in names]
        for row in pc.indices_nonzero(pc.ends_with(cells[words[-1]], names[words[-1]])).to_pylist():
            repeats[row] = [normalize_name(column[row].as_py() or "") for column in cells] == header
    return repeats
