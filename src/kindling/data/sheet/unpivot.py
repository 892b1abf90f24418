"""From a grid with one column per key to a grid with one row per key and original row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kindling.data.sheet.column import Column
from kindling.data.sheet.grid import Grid


@dataclass(kw_only=True)
class UnpivotedGrid(Grid):
    """Its last two columns are the key and the value. Errors name the cell of the original grid."""

    headers: list[str]  # of the unpivoted columns
    header_indices: np.ndarray  # [rows] indices into `headers`

    def locate_cell(self, column: Column, row: int) -> str:
        header = self.headers[self.header_indices[row]]
        if column.name == self.columns[-2].name:
            return f"{self.source}, header of column {header!r}"
        return f"{self.where(row)}, column {header if column.name == self.columns[-1].name else column.name!r}"


def unpivot_grid(
    grid: Grid, labels: Sequence[Column], values: Sequence[Column], keys: Sequence[str], key_name: str, value_name: str
) -> UnpivotedGrid:
    """Stack the columns `values`, each with its entry of `keys`, and repeat `labels`. Blank cells get no row."""
    if all(column.is_numeric for column in values):
        chunks = [chunk for column in values for chunk in column.cells.cast(pa.float64(), safe=False).chunks]
    else:
        chunks = [column.encoded.dictionary_decode() for column in values]
    cells = pa.chunked_array(chunks).combine_chunks()
    kept = np.array(cells.is_valid()).reshape(len(values), -1)  # [keys, rows]
    kept[0] |= ~kept.any(axis=0)  # A row without any value keeps one cell, so that it is still reported.
    header_indices, row_indices = (indices.astype(np.int32) for indices in np.nonzero(kept))
    cells = cells.filter(kept.ravel())
    if pa.types.is_string(cells.type):
        cells = cells.dictionary_encode()

    pointed = any(column.pointed or column.is_numeric for column in values)
    columns = [
        *(replace(column, cells=column.cells.take(row_indices)) for column in labels),
        Column(key_name, pa.chunked_array([pc.dictionary_encode(pa.array(keys, pa.string())).take(header_indices)])),
        Column(value_name, pa.chunked_array([cells]), pointed=pointed),
    ]
    return UnpivotedGrid(
        grid.source,
        columns,
        np.asarray(grid.places)[row_indices],
        grid.unit,
        grid.separator,
        headers=[column.name for column in values],
        header_indices=header_indices,
    )
