"""Hydra takes 0.2 s to compose a config, which is a fourth of a short run. Most commands select the same few files."""

import pickle
from functools import cache

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from kindling.core import config
from kindling.core.search_path import UserDirectoriesFirst

compose_with_hydra = config._compose_with_hydra


def compose_with_cache(name, overrides, directory=config.CONFIGS):
    """Compose each selection of shipped files once, and assign the values. Errors and other cases go to Hydra."""
    is_plain = all(entry[:1].isalpha() and not entry.startswith("hydra") for entry in overrides)
    if not is_plain or directory != config.CONFIGS or UserDirectoriesFirst.directories:
        return compose_with_hydra(name, overrides, directory)
    selection = tuple(entry for entry in overrides if (directory / entry.partition("=")[0]).is_dir())
    try:
        composition = pickle.loads(compose_selection(name, selection))
        for override in OverridesParser.create().parse_overrides([e for e in overrides if e not in selection]):
            OmegaConf.update(composition, override.key_or_group, override.value())
    except HydraException, OmegaConfBaseException:
        return compose_with_hydra(name, overrides, directory)
    return composition


@cache
def compose_selection(name, selection):
    return pickle.dumps(compose_with_hydra(name, list(selection)))
