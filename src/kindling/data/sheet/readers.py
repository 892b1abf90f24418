"""From a CSV, XLSX or Parquet file, or a DataFrame, to a `Grid`."""

import csv
import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineWorkbook

from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.data.sheet import parquet
from kindling.data.sheet.column import Column, format_cells, trim_cells
from kindling.data.sheet.delimited import QUOTE_ADVICE, read_csv
from kindling.data.sheet.formulas import RECALCULATE_ADVICE, find_uncached_formulas
from kindling.data.sheet.grid import Grid, join_blocks
from kindling.data.sheet.layout import HEAD_ROWS, check_width, join_levels, normalize_name, read_header

MAX_BYTES = 4 * 2**30
WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}


def read_file(path: Path, format: Format, hint: Format, expect: Sequence[str], *, keep_empty_rows: bool) -> Grid:
    try:
        files = parquet.list_parquet_files(path) if path.is_dir() else [path]
        if not path.exists() or not files:
            problem = "is a folder without Parquet files" if path.is_dir() else "does not exist"
            raise UserError(f"{path} {problem}. Give the path of a CSV, TSV, Parquet or XLSX file.")
        if sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB. Use fewer rows or columns.")
        if files[0].suffix.lower() in parquet.SUFFIXES:
            return read_frame(parquet.read_parquet(path, files), str(path), first_row=1)
        read = read_workbook if path.suffix.lower() in WORKBOOKS else read_csv
        grid = read(path, format, hint, expect, keep_empty_rows=keep_empty_rows)
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {format.encoding.upper()} text. Save it as CSV UTF-8, or name its encoding: for example "
            "data.encoding=cp1252 (Western Windows), data.encoding=gb18030 or data.encoding=utf-16."
        ) from error
    except csv.Error as error:
        raise UserError(f"{path}: {error}. {QUOTE_ADVICE}") from error
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path} cannot be read: {error}. Check the file, or save it again.") from error
    grid.refuse_footer()
    return grid


def read_frame(frame: pd.DataFrame, source: str, first_row: int) -> Grid:
    check_width(source, frame.shape[1])
    if isinstance(frame.columns, pd.MultiIndex):
        levels = [list(map(format_cells, level)) for level in zip(*frame.columns, strict=True)]
        frame = frame.set_axis(join_levels(levels), axis="columns")
    dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    if dated or any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_from_series(format_cells(name).strip(), cells) for name, cells in frame.items()]
    return Grid(source, columns, range(first_row, first_row + len(frame)))


def _from_series(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    try:
        cells = pa.table({"cells": pa.array(series, from_pandas=True)})[0]
        cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
        # pyarrow would move stamps with different offsets into one zone.
        mixed = pa.types.is_nested(cells.type) or (series.dtype == object and pa.types.is_timestamp(cells.type))
    except pa.ArrowException, OverflowError:
        mixed = True
    if mixed:
        cells = pa.chunked_array(
            [pa.array(series.astype(object).map(format_cells, "ignore"), pa.string(), from_pandas=True)]
        )
    if cells.type in (pa.string(), pa.large_string(), pa.null()):
        cells = trim_cells(cells.cast(pa.string())).dictionary_encode()
    return Column(name, cells, pointed=mixed and any(map(_is_fraction, series)))


def _is_fraction(cell: object) -> bool:
    return isinstance(cell, float) and cell % 1 > 0


def read_workbook(path: Path, format: Format, hint: Format, expect: Sequence[str], *, keep_empty_rows: bool) -> Grid:
    title, source, rows = _choose_sheet(path, format, hint, expect)
    head = [list(map(format_cells, row)) for row in rows[:HEAD_ROWS]]
    names, start = read_header(head, format, hint, expect, source, lambda row: f"row {row + 1}")
    native = [[row[position] for row in rows[start:]] for position in range(len(names))]
    block = [pa.array(map(format_cells, cells), pa.string()) for cells in native], np.arange(start, len(rows)) + 1
    columns, places = join_blocks(names, [block], keep_empty_rows=keep_empty_rows)
    for column, cells in zip(columns, native, strict=True):
        column.pointed = any(map(_is_fraction, cells))
    for row, index in find_uncached_formulas(path, title):
        problem = f"the formula has no stored result. {RECALCULATE_ADVICE}"
        if row >= start and index < len(columns) and columns[index].name:
            column = columns[index]
            column.error = column.error or f"{source}, row {row + 1}, column {column.name!r}: {problem}"
        elif row == start - 1:  # It would be a column's name.
            raise UserError(f"{source}, row {row + 1}, column {index + 1}: {problem}")
    if not len(places) and (error := next((column.error for column in columns if column.error), "")):
        raise UserError(error)
    return Grid(source, columns, places)


def _choose_sheet(path: Path, format: Format, hint: Format, expect: Sequence[str]) -> tuple[str, str, list[list]]:
    """The title of the sheet that holds the data, its name in messages, and its rows."""
    wanted = normalize_name(str(format.sheet or hint.sheet or ""))
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about merged cells, which are not used here
            titles = book.sheet_names
            named = [title for title in titles if normalize_name(title) == wanted]
            sheets = {title: book.get_sheet_by_name(title) for title in (named if named or format.sheet else titles)}
    except CalamineError as error:
        raise UserError(f"{path} cannot be read as a workbook: {error}. Save it again as XLSX or CSV.") from error

    def has_expected(title: str) -> bool:
        cells = chain(*sheets[title].to_python(nrows=HEAD_ROWS))
        return set(map(normalize_name, expect)) <= {normalize_name(format_cells(cell)) for cell in cells}

    used = [title for title, sheet in sheets.items() if sheet.height] or list(sheets)[:1]
    if len(used) > 1:
        used = list(filter(has_expected, used))
    if len(used) != 1:
        raise UserError(f"{path} has the sheets {', '.join(map(repr, titles))}. Choose one with data.sheet=NAME.")
    source = f"{path}, sheet {used[0]!r}" if len(titles) > 1 else str(path)
    return used[0], source, sheets[used[0]].to_python(skip_empty_area=False)
