"""Removes local directories from the text of a page, which may be mailed."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

PLACEHOLDER = "…/"
PATH_START = r"(?<![\w.<+~…-])"  # not within a relative path, a URL, a closing tag or base64
SEPARATOR = r"[/\\]+"
SUBDIRECTORIES = rf"(?:[^\s/\\<>\"',=]+{SEPARATOR}(?=[^\s/\\<>\"',\]]))*"


def build_redactor(config: Any) -> Callable[[str], str]:
    """Return a function that shortens each absolute path in a text to its last component.

    It matches the directories that `config` names, which may contain spaces or no longer exist, and any path below
    this file system's top-level directories. Other text with slashes, such as the label /api/users, is unchanged.
    """
    directories = {*_find_parent_directories(config), Path.cwd(), Path.home(), *Path("/").glob("*"), Path("~")}
    prefixes = sorted({str(directory) for directory in directories if directory.name}, key=len, reverse=True)
    alternatives = "|".join([*map(re.escape, prefixes), r"[A-Za-z]:(?=\\)"])
    pattern = re.compile(f"{PATH_START}(?:{alternatives}){SEPARATOR}{SUBDIRECTORIES}")
    return lambda text: pattern.sub(PLACEHOLDER, text)


def _find_parent_directories(value: Any) -> Iterator[PurePosixPath | PureWindowsPath]:
    """Yield the parent of each absolute path in a nested config, including the values of `key=value` overrides."""
    if isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _find_parent_directories(child)
    elif isinstance(value, str):
        for text in (value, value.partition("=")[2].strip("'\"")):
            path = PurePosixPath(text) if text.startswith(("/", "~/")) else PureWindowsPath(text)
            if text.startswith(("/", "~/")) or path.is_absolute():
                yield path.parent
