"""Text files that hold several tables, as analytics tools export them. Blank lines separate the tables."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TextIO

from kindling.core.errors import UserError
from kindling.data.sheet.layout import is_value, normalize_name

MAX_TITLE_LINES = 20  # above the header of a table
MAX_SECTIONS = 1000  # blocks between blank lines. A file with more has blank lines inside its table.


@dataclass
class Section:
    names: list[str]
    start: int  # the 0-based line of the header
    stop: int | None = None  # the line at which the next table's title begins


def find_sections(file: TextIO, separator: str) -> list[Section]:
    """A table begins after a blank line, with a title or with another width than the table before it."""
    sections: list[Section] = []
    blocks = groupby(enumerate(file), key=lambda entry: bool(entry[1].strip(f"{separator} \n")))
    title_start = None
    for block in islice((block for is_filled, block in blocks if is_filled), MAX_SECTIONS):
        numbers, lines = zip(*islice(block, MAX_TITLE_LINES + 2), strict=True)
        rows = [_split_line(line, separator) for line in lines]
        title_length = next((index for index, row in enumerate(rows) if len(row) > 1), len(rows))
        title_start = numbers[0] if title_start is None else title_start
        if title_length == len(rows):
            continue  # The block is only a title.
        start, table = numbers[title_length], rows[title_length:]
        has_header = len(table) > 1 and not any(map(is_value, table[0])) and any(map(is_value, table[1]))
        if has_header and (not sections or start > title_start or len(table[0]) != len(sections[-1].names)):
            if sections:
                sections[-1].stop = title_start
            sections.append(Section(table[0], start))
        title_start = None
    return sections


def choose_section(sections: list[Section], expect: Sequence[str], source: str) -> Section:
    """The one table that has all the columns in `expect`."""
    expected = {normalize_name(name) for name in expect}
    matches = [section for section in sections if expected <= {normalize_name(name) for name in section.names}]
    if len(matches) == 1:
        return matches[0]
    listed = "; ".join(f"line {section.start + 1}: {', '.join(section.names[:6])}" for section in sections[:10])
    raise UserError(
        f"{source} holds several tables ({listed}). Name columns that occur together in exactly one of them, or save "
        "the table that you need as a file of its own."
    )


def _split_line(line: str, separator: str) -> list[str]:
    """The cells without trailing blanks. A comment is one cell."""
    line = line.removeprefix("\ufeff").rstrip(f"{separator} \n")
    if line.startswith("# "):
        return [line]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
