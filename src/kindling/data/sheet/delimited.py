"""CSV and its like. pyarrow parses the cells, a block of lines at a time, so that each row keeps its line number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.data.sheet.column import trim_cells
from kindling.data.sheet.grid import Block, Grid, join_blocks
from kindling.data.sheet.layout import HEAD_ROWS, find_separator, read_header
from kindling.data.sheet.sections import choose_section, find_sections

BLOCK_SIZE = 8 * 2**20  # characters
LONGEST_CELL = 2**17  # a quoted cell of several lines that is longer than this has lost its closing mark
QUOTED = r'"[^"]*(?:""[^"]*)*"'
QUOTE_ADVICE = 'Look for a quotation mark (") that is not closed or not doubled, or for a huge cell.'

Records = tuple[list[str], np.ndarray]  # the text of some rows, and the number of each one's first line


def read_csv(path: Path, format: Format, hint: Format, expect: Sequence[str], *, keep_empty_rows: bool) -> Grid:
    with path.open(encoding=format.encoding) as file:
        lines = [file.readline().removeprefix("\ufeff") or "\n", *islice(file, HEAD_ROWS)]
        if declared := re.fullmatch(r'"?sep=([!#-~\t ])"?[,;\s]*', lines[0], re.IGNORECASE):
            lines[0] = "\n"
        separator = declared[1] if declared else find_separator(lines)
        mark = separator or "\x1f"  # a lone column has no separator

        def read_table(blocks: Iterator[Records]) -> Grid:
            names, parsed = _parse_table(blocks, format, hint, expect, mark, path)
            columns, places = join_blocks(names, parsed, keep_empty_rows=keep_empty_rows)
            return Grid(str(path), columns, places, "line", separator)

        try:
            return read_table(_split_records(file, lines, mark, path))
        except UserError:  # Only a file that is not one valid table is searched for several.
            file.seek(0)
            if len(sections := find_sections(file, mark)) < 2:
                raise
        section = choose_section(sections, expect, str(path))
        file.seek(0)
        lines = [line.removeprefix("\ufeff") for line in islice(file, section.start, section.stop)]
        return read_table(_split_records(io.StringIO(), lines, mark, path, first=section.start + 1))


def _parse_table(
    blocks: Iterator[Records], format: Format, hint: Format, expect: Sequence[str], mark: str, path: Path
) -> tuple[list[str], Iterator[Block]]:
    """The names of the columns, and the cells below them."""
    records, numbers = next(blocks)
    head = [_cells(record, mark) for record in records[:HEAD_ROWS]]
    names, start = read_header(head, format, hint, expect, str(path), lambda row: f"line {numbers[row]}")
    while start < len(head) and not head[start]:
        start += 1
    widths = Counter(len(row) for row in head[start:] if any(row))
    usual = max(widths, key=lambda width: widths[width], default=len(names))
    body = chain([(records[start:], numbers[start:])], blocks)
    return names, (_parse(block, names, usual, mark, path) for block in body)


def _cells(record: str, mark: str) -> list[str]:
    return next(csv.reader([record], delimiter=mark, skipinitialspace=True))


def _split_records(file: TextIO, lines: list[str], mark: str, path: Path, first: int = 1) -> Iterator[Records]:
    """Join the lines that a quoted cell spans. pyarrow would let a stray quotation mark swallow rows unsaid."""
    mark = re.escape(mark)
    cell = rf' *(?:{QUOTED} *|[^ "\n{mark}][^\n{mark}]*)?'
    whole = re.compile(rf"^{cell}(?:{mark}{cell})*\n?$")
    while lines := lines + file.readlines(BLOCK_SIZE):
        if '"' in "".join(lines):
            for start in np.flatnonzero(pc.invert(pc.match_substring_regex(lines, whole.pattern))):
                end, closed = start, not lines[start]  # an empty string is a line that was joined to an earlier one
                while not closed:
                    end += 1
                    if end == len(lines):
                        lines.append(file.readline())
                    if not lines[end] or len(lines[start]) > LONGEST_CELL:
                        raise UserError(f"{path}, line {first + start} cannot be split into cells. {QUOTE_ADVICE}")
                    lines[start] += lines[end]
                    closed = '"' in lines[end] and bool(whole.match(lines[start]))
                    lines[end] = ""
        yield list(filter(None, lines)), first + np.flatnonzero(np.fromiter(map(len, lines), int))
        first, lines = first + len(lines), []


def _parse(block: Records, names: list[str], usual: int, mark: str, path: Path) -> Block:
    """Separators at the ends of lines are harmless, but only if most lines have them: those have `usual` cells."""
    records, numbers = block
    named = max(position for position, name in enumerate(names, 1) if name)
    usual = usual if usual >= named else len(names)
    width = max(usual, len(names))
    if len(names) > 1:
        written = pc.not_equal(pc.utf8_trim(pa.array(records, pa.string()), " \n"), "").to_numpy(zero_copy_only=False)
        records, numbers = list(compress(records, written)), numbers[written]

    def fitted(row: int) -> str:
        cells = _cells(records[row], mark)
        fits = len(cells) in (usual, len(names)) and not "".join(cells[len(names) :]).strip()
        if not fits and "".join(cells).strip():
            raise UserError(
                f"{path}, line {numbers[row]} has {len(cells)} cells where {len(names)} were expected: "
                f"{records[row].strip()[:80]!r}. Delete it if it is a note; otherwise give it one cell per column, "
                "with quotation marks around cells that hold the separator."
            )
        return mark.join('"' + cell.replace('"', '""') + '"' for cell in (cells + [""] * width)[:width]) + "\n"

    columns, irregular = _split_cells(records, width, mark)
    if irregular:
        for row in irregular:
            records[row] = fitted(row)
        columns, _ = _split_cells(records, width, mark)
    for extra in columns[len(names) :]:
        for row in np.flatnonzero(trim_cells(extra).is_valid()).tolist():
            fitted(row)  # this refuses the row
    return columns[: len(names)], numbers


def _split_cells(records: list[str], width: int, mark: str) -> tuple[list[pa.Array], list[int]]:
    """The columns, and the positions of the records that are not in them for having another number of cells."""
    if not records:
        return [pa.array([], pa.string())] * width, []
    text = "".join(records)
    if ' "' in text:  # pyarrow sees a quotation mark only at the very start of a cell
        text = re.sub(rf"(?<![^\n{re.escape(mark)}]) *({QUOTED})", r"\1", text)
    data = (text if text.endswith("\n") else text + "\n").encode()
    irregular = []

    def note(row: pyarrow.csv.InvalidRow) -> str:
        irregular.append(row.number - 1)
        return "skip"

    names = [str(position) for position in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=mark, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [column.combine_chunks() for column in table.columns], irregular
