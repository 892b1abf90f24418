"""Atomic writes that never replace a user's file.

Inside a run's directory, `open_run` has checked that the names are free. Any other file goes through `claim_output`.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from kindling.core.errors import UserError

FORMULA = r"(?![+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$)[=+\-@\t\r]"  # A signed number is no formula.
RETRY_DELAYS = (0.05, 0.2, 1, 3)  # seconds between tries to replace a file
LEDGER = ".kindling-outputs"  # in a directory of the user's: a hash of each output that was written there


def validate_output_path(name: str | Path, *suffixes: str) -> Path:
    """Refuse an output that would replace anything but an unchanged, earlier output."""
    path = Path(name)
    if path.is_file() and _hash_file(path) not in _read_ledger(path.parent):
        raise UserError(
            f"{path} exists, and is not an unchanged output of an earlier command. Nothing was overwritten. "
            "Choose another name with output=..., or delete it."
        )
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise UserError(f"output={name}: expected the name of a {' or '.join(suffixes)} file.")
    return path


@contextmanager
def claim_output(path: Path) -> Iterator[Path]:
    """Write to a path of the user's choice inside this block. The ledger lets the next command replace the file."""
    validate_output_path(path, path.suffix.lower())
    path.parent.mkdir(parents=True, exist_ok=True)
    yield path
    with (path.parent / LEDGER).open("a", encoding="ascii") as ledger:
        ledger.write(f"{_hash_file(path)}\n")


def copy_outputs(source: Path, directory: Path) -> None:
    """Copy all files below `source` into `directory`, or none if one of them would replace a user's file."""
    if directory.exists() and not directory.is_dir():
        raise UserError(f"output={directory}: expected a directory, but it is a file. Nothing was overwritten.")
    destinations = {path: directory / path.relative_to(source) for path in source.rglob("*") if path.is_file()}
    for destination in destinations.values():
        validate_output_path(destination, destination.suffix.lower())
    for path, destination in destinations.items():
        with claim_output(destination), replace_atomically(destination) as partial:
            shutil.copyfile(path, partial)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(path.name))).hexdigest()


def _read_ledger(directory: Path) -> list[str]:
    return (directory / LEDGER).read_text("ascii").split() if (directory / LEDGER).exists() else []


@contextmanager
def replace_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a sibling path to write to, which replaces `path` if the block succeeds."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.partial")  # One fixed name, so that killed runs leave at most one.
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        _replace_with_retries(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace_with_retries(source: Path, path: Path) -> None:
    """On Windows, a virus scanner or an indexer may hold either file open for a moment."""
    for delay in RETRY_DELAYS:
        with suppress(PermissionError):
            source.replace(path)
            return
        time.sleep(delay)
    source.replace(path)


def write_text(path: Path, text: str) -> None:
    with replace_atomically(path) as partial:
        partial.write_text(text, errors="replace")  # A file's name need not be valid Unicode.


def write_json(path: Path, content: dict[str, Any]) -> None:
    finite = json.loads(json.dumps(content), parse_constant=lambda name: None)  # JSON has no NaN or infinity.
    write_text(path, json.dumps(finite, indent=2, ensure_ascii=False) + "\n")


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 without the index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(position, _escape_formulas(frame.iloc[:, position]))
    header = list(_escape_formulas(pd.Series(frame.columns)))
    with replace_atomically(path) as partial:
        # With RFC 4180's line end, a cell that holds either character is quoted and cannot start a new row.
        safe.to_csv(partial, index=False, header=header, lineterminator="\r\n")


def _escape_formulas(cells: pd.Series) -> pd.Series:
    text = cells.astype("string[python]")
    return text.mask(text.str.match(FORMULA, na=False), "'" + text)
