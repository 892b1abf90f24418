"""The user's project: a directory whose pyproject.toml has a `[tool.kindling]` table."""

import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kindling.core.errors import UserError


@dataclass(frozen=True)
class Project:
    config_dirs: tuple[Path, ...] = ()
    trust: tuple[str, ...] = ()


def get_trusted_packages(trust: str | Sequence[str]) -> list[str]:
    """The packages that the caller lists, and the project's."""
    return [*_as_tuple(trust), *find_project().trust]


def find_project() -> Project:
    """The project that holds the running script, or else the working directory. Without one, it is empty."""
    for directory in [*Path(sys.argv[0]).absolute().parents, Path.cwd(), *Path.cwd().parents]:
        if not (file := directory / "pyproject.toml").is_file() or "[tool.kindling]" not in (text := file.read_text()):
            continue
        try:
            table = tomllib.loads(text)["tool"]["kindling"]
            return Project((directory / table["config_dir"],), _as_tuple(table.get("trust", ())))
        except (tomllib.TOMLDecodeError, KeyError, TypeError) as error:
            raise UserError(f"{file}: expected [tool.kindling] with a config_dir, got {error!r}.") from error
    return Project()


def _as_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
