"""Create Lightning's Trainer from a config."""

from collections.abc import Sequence
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins.environments import ClusterEnvironment, LightningEnvironment
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from kindling.core.distributed import is_one_process
from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate_values


def create_trainer(arguments: dict[str, Any], *, plugins: Sequence[Any] = (), **defaults: Any) -> Trainer:
    """`arguments` come from the config, where a strategy or a profiler may be a `_target_`."""
    if reserved_keys := arguments.keys() & {"logger", "callbacks"}:
        raise UserError(f"trainer.{min(reserved_keys)} has a group of its own. Use {min(reserved_keys)}=NAME.")
    arguments = instantiate_values(arguments, "trainer")
    custom_plugins = arguments.pop("plugins", None) or []
    plugins = [*plugins, *(custom_plugins if isinstance(custom_plugins, list) else [custom_plugins])]
    has_environment = any(isinstance(plugin, ClusterEnvironment) for plugin in plugins)
    if is_one_process(arguments) and not has_environment:  # Its rank is 0, whatever a scheduler's variables say.
        plugins.append(LightningEnvironment())
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
    defaults.setdefault("enable_model_summary", False)
    try:
        return Trainer(**defaults | arguments, plugins=plugins)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"Lightning refuses the trainer settings: {error}") from error
