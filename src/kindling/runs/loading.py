"""Open a run's `model.ckpt`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kindling.core.errors import UserError
from kindling.core.project import get_trusted_packages
from kindling.runs.checkpoints import get_model_path, read_checkpoint
from kindling.runs.model import Model
lazy from kindling.runs.module_model import ModuleModel


def load(path: str | Path, *, trust: Sequence[str] = ()) -> Any:
    """A `Model`, or for a LightningModule a `ModuleModel`. It is on the CPU, and nothing is downloaded.

    A checkpoint is data: it may name only layers, and code in the packages that you list in `trust`.
    """
    path, trust = get_model_path(path), get_trusted_packages(trust)
    content = read_checkpoint(path, having="config", trust=trust)
    if "module" in content:
        return ModuleModel(path=path.absolute(), content=content, trust=trust)
    try:
        return Model.from_checkpoint(content, trust)
    except (KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"{path} does not fit the network that it names: {str(error)[:300]}") from error


def load_network(path: str | Path, *, trust: Sequence[str], use: str) -> Model:
    """For a use that needs a network with its preprocessing."""
    if not isinstance(model := load(path, trust=trust), Model):
        raise UserError(f"{path} holds a LightningModule, which {use} cannot take. In Python, it is load(path).module.")
    return model
