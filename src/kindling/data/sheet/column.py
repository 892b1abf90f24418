"""One column's cells, and the ways in which they can be read. Each reading is made once, when it is first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kindling.data.sheet.dates import read_stamps
from kindling.data.sheet.numbers import read_numbers
from kindling.data.sheet.readings import MISSING, Readings, is_missing

NO_THOUSANDS_MARK = r"^[-+]?(0?|\d{4,})[.,]\d|[.,](\d\d?|\d{4,})$|[.,]\d+[eE]|\d[.,]$"


@dataclass
class Column:
    name: str
    cells: pa.ChunkedArray  # native values, or text that is dictionary-encoded so that repeats take little memory
    pointed: bool = False  # its fractions were native numbers, which we spelt with a point
    error: str = ""  # why its cells cannot be used. It is raised only if they are read.

    @property
    def is_text(self) -> bool:
        return pa.types.is_dictionary(self.cells.type)

    @property
    def is_numeric(self) -> bool:
        kind = self.cells.type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)

    @cached_property
    def encoded(self) -> pa.DictionaryArray:
        if self.is_text:
            self.cells = pa.chunked_array([self.cells.combine_chunks()])  # this frees the blocks
            return self.cells.chunk(0)
        encoded = pc.dictionary_encode(self.cells.combine_chunks())
        values = encoded.dictionary
        if not pa.types.is_integer(values.type):
            values = values.to_numpy() if pa.types.is_floating(values.type) else values.to_pylist()
            values = pa.array([format_cells(value) if value == value else None for value in values], pa.string())
        return pc.dictionary_encode(values.cast(pa.string())).take(encoded.indices)

    @cached_property
    def distinct(self) -> pd.Series:
        """Each text once, and last of all "", which the code -1 picks."""
        return pd.Series(pa.concat_arrays([self.encoded.dictionary, pa.array([""])]), dtype="str")

    @cached_property
    def codes(self) -> np.ndarray:
        """Each cell's position in `distinct`, and -1 for a blank."""
        return self.encoded.indices.fill_null(-1).to_numpy()

    def text(self) -> pd.Series:
        return pd.Series(self.distinct.array.take(self.codes, allow_fill=True), name=self.name)

    @cached_property
    def numbers(self) -> Readings:
        """The distinct texts, read with a decimal point and with a decimal comma."""
        return read_numbers(self.distinct)

    @cached_property
    def stamps(self) -> tuple[Readings, np.ndarray]:
        """The distinct texts, read with the month first and with the day first, and their UTC offsets."""
        return read_stamps(self.distinct)

    @cached_property
    def marks(self) -> str:
        """Which of the point and the comma stand beside a digit."""
        return "".join(mark for mark in ".," if self.contains(rf"\d[{mark}]|[{mark}]\d"))

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """The fast path, for native numbers and for text that a program wrote. Any mark is taken as decimal."""
        if self.is_numeric:
            return self.cells.cast(pa.float64(), safe=False).to_numpy()
        if not self.is_text or len(self.marks) > 1:
            return None
        values, start = np.empty(len(self.cells)), 0
        for chunk in self.cells.chunks:
            missing = pc.match_substring_regex(chunk.dictionary, f"^(?:{MISSING})$", ignore_case=True)
            text = pc.if_else(missing, None, pc.replace_substring(chunk.dictionary, ",", "."))
            try:
                text[:100].cast(pa.float64())  # a failing cast is slow, so try a few cells first
                values[start : start + len(chunk)] = text.cast(pa.float64()).take(chunk.indices)
            except pa.ArrowInvalid:
                return None
            start += len(chunk)
        return values

    def favours_comma(self) -> bool | None:
        """Whether the cells show that a comma is the decimal mark. None if they leave it open."""
        if self.plain_numbers is None:
            return self.numbers.favours_second
        return self.marks == "," if self.contains(NO_THOUSANDS_MARK) else None

    def share(self, read: Callable[[pd.Series], Readings]) -> float:
        """The share of the cells that `read` understands, judged on a sample of those that are not missing."""
        codes = self.codes[~is_missing(self.distinct)[self.codes]]
        sample = self.distinct.iloc[codes[:: len(codes) // 500 + 1]]
        return float(read(sample).readable.mean()) if len(sample) else 0.0

    def contains(self, pattern: str) -> bool:
        chunks = self.cells.chunks if self.is_text else []
        return any(pc.match_substring_regex(chunk.dictionary, pattern).true_count for chunk in chunks)

    def without(self, missing: Sequence[str]) -> Column:
        """The column with blanks in place of these values. A number matches however many decimals it has."""
        numbers = as_numbers(missing)
        if self.is_numeric:
            values = self.cells.to_numpy()
            blank = np.isin(values, numbers.astype(np.float32) if values.dtype == np.float32 else numbers)
            return replace(self, cells=pc.if_else(blank, None, self.cells))
        words = self.distinct.str.casefold().isin([word.casefold() for word in missing])
        blank = (words | pd.to_numeric(self.distinct, errors="coerce").isin(numbers)).to_numpy()
        if not blank.any():
            return self
        if not self.is_text:
            return replace(self, cells=pc.if_else(blank[self.codes], None, self.cells))
        kept = pc.dictionary_encode(pa.array(self.distinct.mask(blank), pa.string())[:-1])
        return replace(self, cells=pa.chunked_array([kept.take(self.encoded.indices)]))


def as_numbers(words: Sequence[str]) -> np.ndarray:
    """Those of the words that are numbers."""
    return pd.to_numeric(pd.Series(words, dtype="str"), errors="coerce").dropna().to_numpy(np.float64)


def trim_cells(cells: pa.Array) -> pa.Array:
    """Text without the spaces around it, and null where nothing is left."""
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(cells), "\0")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def format_cells(value: object) -> str:
    """A native cell as a CSV file would hold it."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
