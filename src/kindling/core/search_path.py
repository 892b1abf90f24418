"""Hydra's search path, with the user's `--config-dir` directories before the shipped configs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

from kindling.core.errors import UserError
from kindling.core.workarounds import FileConfigSource

COMMAND_CONFIGS = ("train", "predict", "evaluate", "tune", "compare", "cluster", "export", "shell")


class UserConfigSource(FileConfigSource):
    """Hides a top-level file such as `train.yaml`, which configures the user's own script and not our command."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def is_config(self, config_path: str) -> bool:
        return config_path.removesuffix(".yaml") not in COMMAND_CONFIGS and super().is_config(config_path)


class UserDirectoriesFirst(SearchPathPlugin):
    directories: ClassVar[Sequence[Path]] = ()

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for directory in self.directories:
            search_path.prepend("--config-dir", f"user://{directory}", anchor=SearchPathQuery(provider="main"))
        for directory in self.directories:  # The hidden files remain visible if the main directory lacks them.
            search_path.append("--config-dir", f"file://{directory}")


@contextmanager
def prepend_config_directories(directories: Sequence[Path]) -> Iterator[None]:
    """Applies to each Hydra instance created in the block. Hydra's own options can only append to the path."""
    if missing := [directory for directory in directories if not directory.is_dir()]:
        raise UserError(f"--config-dir: there is no folder {missing[0]}.")
    Plugins.instance().register(UserConfigSource)
    Plugins.instance().register(UserDirectoriesFirst)
    previous, UserDirectoriesFirst.directories = UserDirectoriesFirst.directories, directories
    try:
        yield
    finally:
        UserDirectoriesFirst.directories = previous
