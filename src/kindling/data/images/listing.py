"""Images that a table lists: their paths, and the columns that group them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.images.files import IMAGE_SUFFIXES
from kindling.data.sheet import Sheet

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".ods"}
SUBJECT_COLUMN = re.compile(r"(?i:(^|[\W_])id$|patient|subject|person|lesion|group|video|clip|session)|[a-z]I[dD]$")


def is_listing(path: object) -> bool:
    if isinstance(path, str | Path):
        return not Path(path).is_dir() and bool(TABLE_SUFFIXES & {suffix.lower() for suffix in Path(path).suffixes})
    return isinstance(path, pd.DataFrame)


def infer_image_column(sheet: Sheet) -> str:
    """The one column whose cells are mostly names of image files."""
    columns = {name: sheet.text(name).dropna().str.lower() for name in sheet.names}
    names = [name for name, cells in columns.items() if cells.str.endswith(IMAGE_SUFFIXES).sum() > len(cells) / 2]
    if len(names) != 1:
        raise UserError(
            f"{sheet.source}: expected one column of image paths, found {', '.join(names) or 'none'}. Name it with "
            f"data.image=COLUMN in training. The columns are: {', '.join(sheet.names[:20])}"
        )
    return names[0]


def read_image_paths(sheet: Sheet, column: str, origin: str | Path | pd.DataFrame) -> list[Path]:
    """The cells are relative to the file `origin`, or for a DataFrame to the working directory."""
    directory = Path() if isinstance(origin, pd.DataFrame) else Path(origin).expanduser().parent
    sheet.refuse(column, ~sheet.find_filled(column), "is blank. Give the path of an image, or delete the row.")
    paths = [_resolve_path(directory, cell) for cell in sheet.text(column)]
    is_missing = np.array([not path.is_file() for path in paths])
    problem = f"is no file. Paths are relative to {directory.absolute()}, and {is_missing.sum():,} are not found."
    sheet.refuse(column, is_missing, problem)
    return paths


def _resolve_path(directory: Path, cell: str) -> Path:
    path = directory / cell
    return path if path.is_file() else directory / cell.replace("\\", "/")  # Windows separators


def read_cells(sheets: list[Sheet], column: str) -> np.ndarray:
    """The column's text in all sheets, one after the other, with "" for a blank cell."""
    return np.concatenate([sheet.text(column).fillna("").to_numpy(dtype=object) for sheet in sheets])


def list_subject_columns(sheets: list[Sheet], names: list[str]) -> list[str]:
    """Those of `names` that may identify a subject, such as patient_id."""
    return [name for name in names if SUBJECT_COLUMN.search(name) and all(sheet.has(name) for sheet in sheets)]
