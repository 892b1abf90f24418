"""Lines, tables and commands for the terminal."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

Table = tuple[list[str], list[list[str]]]  # a header and rows
RULED_HEADER = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)


def print_lines(*lines: str) -> None:
    for line in lines:
        print(_strip_control_characters(line), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, text: Sequence[int] = (0,)) -> None:
    """The columns numbered in `text` are aligned left, and the others right. No cell is truncated."""
    columns = [
        rich_table.Column(Text(_strip_control_characters(name)), justify="left" if i in text else "right")
        for i, name in enumerate(header)
    ]
    table = rich_table.Table(*columns, box=RULED_HEADER, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*(Text(_strip_control_characters(cell)) for cell in row))
    console = Console(width=1_000_000, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(table)
    print_lines("", *(line.rstrip() for line in capture.get().splitlines()), "")


def format_command(command: str, *arguments: str) -> str:
    """A command as this user would type it."""
    program = f"kindling {command}" if Path(sys.argv[0]).stem == "kindling" else f"python scripts/{command}.py"
    if Path(sys.argv[0]).stem == "__main__":
        program = f"python -m kindling {command}"
    return f"{program} {quote_arguments(*arguments)}".strip()


def quote_arguments(*arguments: str | Path) -> str:
    """Join the arguments with the quoting of the user's shell."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(list(map(str, arguments)))


def _strip_control_characters(text: str) -> str:
    """The user's text, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
