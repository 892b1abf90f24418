"""Where the table lies in a file: its separator and its header row, told from the first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile, zip_longest

from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.data.sheet.dates import STAMP, read_day
from kindling.data.sheet.readings import MISSING

MAX_COLUMNS = 10_000
HEAD_ROWS = 100  # the separator and the header are looked for in this many lines
UNIT = r"-+|\[.+\]|\(\D+\)"  # (12) is a negative number
NUMBER = r"[-+−(<>]?[$€£¥]?[.,]?\d[\d.,'\s]*(?:e[-+]?\d+)?\s?[%)€]?"


def normalize_name(name: str) -> str:
    """The form in which names and categories are compared: whatever their case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date rather than a name."""
    text = normalize_name(cell)
    stamp = re.match(STAMP, text[:60])
    return bool(re.fullmatch(NUMBER, text) or (stamp and any(read_day(stamp["day"]))))


def find_separator(lines: list[str]) -> str | None:
    """The separator that cuts most lines into one number of cells; None for a file of one column."""
    lines = [line for line in lines if line.strip()]
    if (
        lines
        and "," not in lines[0]
        and all(re.fullmatch(rf"{NUMBER}|{MISSING}", normalize_name(line)) for line in lines[1:])
    ):
        return next((mark for mark in "\t;|" if mark in lines[0]), None)  # any commas are inside numbers
    best, most = None, 0
    for mark in "\t;,|":
        widths = [len(row) for row in csv.reader(lines, delimiter=mark, skipinitialspace=True)]
        for width, count in Counter(width for width in widths if width > 1).most_common(1):
            if count > most and (2 * count >= len(widths) or widths[0] == width or widths[-2:] == [width, width]):
                best, most = mark, count
    return best


def check_width(source: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise UserError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Keep fewer columns.")


def read_header(
    rows: list[list[str]], format: Format, hint: Format, expect: Sequence[str], source: str, place: Callable[[int], str]
) -> tuple[list[str], int]:
    """The columns' names, and the position of the first row of data, told from a file's first rows."""
    rows = [[cell.strip() for cell in row] for row in rows]
    if not any(map(any, rows)):
        raise UserError(f"{source} is empty. It needs a row of column names and rows of data.")
    check_width(source, max(map(len, rows)))
    at = find_header(rows, expect)
    numbered = rows[at] == [str(number) for number in range(1, len(rows[at]) + 1)]
    if format.header is False or (format.header is None and hint.header is False and not numbered):
        start = find_data(rows)
        return [str(number) for number in range(1, len(rows[start]) + 1)], start
    if stacked := find_stacked_header(rows):
        return stacked
    if not (format.header or hint.header is not None) and (cell := looks_like_data(rows[at], expect)):
        raise UserError(
            f"{source}, {place(at)}: expected a header of column names, but {cell!r} looks like data. "
            "If the file has no header, add data.header=false; its columns are then named 1, 2, ... "
            "If these are the names, add data.header=true."
        )
    return rows[at], at + 2 if starts_with_units(rows[at + 1 :]) else at + 1


def starts_with_units(rows: list[list[str]]) -> bool:
    """Whether the first row has only cells such as (kg), [m/s] and -, each above a number or a date."""
    if len(rows) < 2 or len(rows[0]) < 2 or not any(rows[0]):
        return False
    pairs = [(cell, below) for cell, below in zip_longest(rows[0], rows[1], fillvalue="") if cell]
    return all(re.fullmatch(UNIT, cell) and is_value(below) for cell, below in pairs)


def find_stacked_header(rows: list[list[str]]) -> tuple[list[str], int] | None:
    """pandas, and so yfinance, writes a row of names for each level of a header, then the index's name alone."""
    top = next((at for at, row in enumerate(rows) if len(row) > 1 and all(row[1:])), len(rows))
    levels = [
        row[1:] for row in takewhile(lambda row: len(row) == len(rows[top]) and all(row[1:]), rows[top : top + 4])
    ]
    below = rows[top + len(levels) :]
    if len(levels) < 2 or len(below) < 2 or not any(below[0][:1]) or any(below[0][1:]):
        return None
    # A row of text with blank cells looks the same, but no dates or numbers start right below it.
    if any(is_value(row[0]) for row in rows[top : top + len(levels) + 1]) or not any(map(is_value, below[1][:1])):
        return None
    return [below[0][0], *join_levels(levels)], top + len(levels) + 1


def join_levels(levels: list[list[str]]) -> list[str]:
    """One name per column, such as "Close AAPL". A level that is the same in all columns is left out."""
    telling = [level for level in levels if len(set(level) - {""}) > 1] or levels[:1]
    return [" ".join(parts).strip() for parts in zip(*telling, strict=True)]


def find_header(rows: list[list[str]], expect: Sequence[str]) -> int:
    """The position of the row most like a header. Titles and notes lie above it."""
    wanted = {normalize_name(name) for name in expect}
    cells = {at: [normalize_name(cell) for cell in row] for at, row in enumerate(rows) if any(map(str.strip, row))}
    filled = {at: {column for column, cell in enumerate(row) if cell} for at, row in cells.items()}
    body = list(cells)[len(cells) // 2 :][-9:]
    width = sorted(len(filled[at]) for at in body)[len(body) // 2]
    counts = Counter(column for at in body for column in filled[at] if is_value(cells[at][column]))
    typed = {column for column, count in counts.items() if 2 * count >= len(body)}  # columns of numbers or dates

    # The best row has the most expected names; then no values, an empty row above it, and the most names.
    ranks: dict[int, tuple[int, bool, bool, int]] = {}
    data_rows = 0
    for at, row in cells.items():
        hits = sum(not is_value(name) for name in wanted & set(row))
        if 2 * len(filled[at]) <= width and (width, filled[at]) != (2, {1}) and not (hits and len(filled[at]) > 1):
            continue  # a title or a note; but `,views` is the header that pandas writes over an index
        values = {column for column in typed & filled[at] if is_value(row[column])}
        words = {column for column in typed & filled[at] if not re.fullmatch(MISSING, row[column])} - values
        after_gap = at > 0 and at - 1 not in cells
        if not ranks or hits or (words and not values and (after_gap or not data_rows)):
            ranks[at] = (hits, not values, after_gap, len(set(row) - {""}) + (not row[0]))
        data_rows += bool(values) and not words
        if data_rows > 3 or (not typed and not wanted):
            break
    return max(ranks, key=lambda at: ranks[at], default=min(cells))


def find_data(rows: list[list[str]]) -> int:
    """The position of the first row in a file without a header. Only a lone cell of words above it is a title."""
    width = max(map(len, rows))
    filled = {at: cells for at, row in enumerate(rows) if (cells := [cell for cell in row if cell.strip()])}
    return next((at for at, cells in filled.items() if width == 1 or len(cells) > 1 or is_value(cells[0])), min(filled))


def looks_like_data(row: list[str], expect: Sequence[str]) -> str | None:
    """A cell that suggests that this row is no header, unless the expected names vouch for the row."""
    wanted = {normalize_name(name) for name in expect}
    values = [cell.strip() for cell in row if is_value(cell)]
    found = wanted & {normalize_name(cell) for cell in row}
    if any(not is_value(name) for name in found):
        return None
    if found and all(normalize_name(cell) in wanted or re.fullmatch(r"(19|20)\d\d", cell) for cell in values):
        return None
    return values[0] if values else None
