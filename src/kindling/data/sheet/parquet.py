"""Parquet files, and directories of them as Spark, Dask and pandas write partitioned data."""

import re
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
lazy import pyarrow.parquet as pq

from kindling.core.errors import UserError

SUFFIXES = (".parquet", ".pq")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_parquet_files(directory: Path) -> list[Path]:
    """The data files below `directory`, in numeric order. Names that start with `.` or `_` are metadata."""
    if (directory / "_delta_log").exists():
        raise UserError(f"{directory} is a Delta table, whose files may hold deleted rows. Export it as Parquet.")
    files = [
        file
        for file in directory.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(directory).parts)
    ]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def read_parquet(path: Path, files: list[Path]) -> pd.DataFrame:
    """`path` is the one entry of `files`, or the directory that holds them."""
    tables = [_read_partition(file, path) for file in files]
    for file, table in zip(files, tables, strict=True):
        if differing := set(table.column_names) ^ set(tables[0].column_names):
            raise UserError(
                f"{file} and {files[0]} differ in the column {min(differing)!r}, so they are not parts of one table. "
                "Give the path of one file."
            )
    table = pa.concat_tables(tables, promote_options="permissive")
    return table.to_pandas(integer_object_nulls=True)  # Floats would round IDs.


def _read_partition(file: Path, root: Path) -> pa.Table:
    """The file's table, with a column of text for each `key=value` directory between `root` and the file."""
    with pq.ParquetFile(file) as reader:
        table = reader.read()
    for part in file.relative_to(root).parts[:-1]:
        key, separator, value = map(unquote, part.partition("="))
        if separator and key not in table.column_names:
            cell = pa.scalar(None if value == NULL_PARTITION else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
    return table
