"""The user's LightningModule as `model.ckpt` holds it: its spec, its weights and its further state."""

import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import lightning
import pandas as pd
import torch
from lightning import Callback, LightningDataModule, LightningModule
from lightning.pytorch.utilities.data import extract_batch_size
from lightning.pytorch.utilities.model_helpers import is_overridden

from kindling.core.errors import UserError
from kindling.core.instantiate import (
    Spec,
    hydra_instantiate,
    instantiate,
    iterate_targets,
    list_required_arguments,
    locate,
)
from kindling.core.references import has_references, map_values_to_references, mask_values
from kindling.core.trainer import create_trainer
from kindling.core.workarounds import fork_workers, get_hparams_argument
from kindling.networks.head_inputs import HeadRecorder
from kindling.runs.checkpoints import write_checkpoint
from kindling.runs.model import tabulate_embeddings
from kindling.runs.module_state import LoadedCheckpoint, collect_checkpoint, copy_weights
from kindling.runs.trust import enable_targets

RESERVED_KEYS = ("format", "package", "module", "config")  # The user's state under these keys moves to SHADOWED.
SHADOWED = "shadowed_state"
INFERENCE_ARGUMENTS = ("accelerator", "precision", "inference_mode")  # the trainer's arguments that still apply


@dataclass(kw_only=True)
class ModuleModel:
    path: Path
    content: dict[str, Any]  # of the checkpoint, which Lightning's `load_from_checkpoint` reads too
    trust: Sequence[str] = ()

    @property
    def config(self) -> dict[str, Any]:
        return self.content["config"]

    @property
    def lightning_content(self) -> dict[str, Any]:
        """The checkpoint as the module's hooks wrote it."""
        return self.content | self.content.get(SHADOWED, {})

    @cached_property
    def module(self) -> LightningModule:
        """With its trained weights, on the CPU."""
        module, content = instantiate(self.content["module"], "model"), self.lightning_content
        module.configure_model()
        if content["state_dict"].keys() - module.state_dict().keys():  # `setup` creates the remaining layers.
            module.setup("predict")
        module.on_load_checkpoint(content)
        module.load_state_dict(content["state_dict"], strict=module.strict_loading)
        return module.eval()

    def predict(self, data: Any = None, **trainer: Any) -> list[Any]:
        """What `predict_step` returns for each batch of a DataLoader or a LightningDataModule."""
        return self._run_stage("predict", data, trainer) or []

    def embed(self, data: Any = None, **trainer: Any) -> pd.DataFrame:
        """The input of the module's last layer during `predict_step`, with one row per sample."""
        self._run_stage("predict", data, trainer, callbacks=[recorder := RecordEmbeddings()])
        return tabulate_embeddings(torch.cat(recorder.embeddings))

    def test(self, data: Any = None, **trainer: Any) -> dict[str, float]:
        """What `test_step` logs on a DataLoader or a LightningDataModule."""
        if locate(self.content["module"]["_target_"]).test_step is LightningModule.test_step:
            raise UserError("The LightningModule has no test_step, so it logs no score. Add one.")
        results = self._run_stage("test", data, trainer, verbose=False)
        return {name: value for loader_scores in results for name, value in loader_scores.items()}

    @fork_workers()
    def _run_stage(
        self, stage: str, data: Any, overrides: dict[str, Any], callbacks: Sequence[Callback] = (), **options: Any
    ) -> Any:
        stored = {key: self.config["trainer"][key] for key in INFERENCE_ARGUMENTS if key in self.config["trainer"]}
        arguments = enable_targets(stored, self.trust) | {"accelerator": "auto"}
        quiet = {"devices": 1, "enable_progress_bar": False, "enable_checkpointing": False}
        plugins = [LoadedCheckpoint(self.lightning_content)]
        trainer = create_trainer(
            arguments | quiet | overrides, logger=False, plugins=plugins, callbacks=list(callbacks)
        )
        module = instantiate(self.content["module"], "model")
        loaders_given = data is not None and not isinstance(data, LightningDataModule)
        hook = f"{stage}_dataloader"
        if not (loaders_given or is_overridden(hook, module) or is_overridden(hook, data)):
            raise UserError(f"There is nothing to {stage} on. Give your LightningDataModule a {hook}.")
        options["dataloaders" if loaders_given else "datamodule"] = data
        # Lightning restores the weights and the datamodule's state, after `setup`.
        return getattr(trainer, stage)(module, ckpt_path=self.path, **options)

    @classmethod
    def save(
        cls, module: LightningModule, spec: Spec, config: dict[str, Any], path: Path, state: dict | None = None
    ) -> ModuleModel:
        """`state` is a result of `collect_checkpoint`; by default, the module's current state."""
        state = state or collect_checkpoint(module, copy_weights(module))
        content = {key: value for key, value in state.items() if key not in RESERVED_KEYS} | {
            SHADOWED: {key: value for key, value in state.items() if key in RESERVED_KEYS},
            "module": spec,
            "config": config,
            "pytorch-lightning_version": lightning.__version__,
            "hyper_parameters": _get_hyperparameters(module, spec),
        }
        write_checkpoint(content, path)
        return cls(path=path, content=content)


class RecordEmbeddings(Callback):
    def __init__(self) -> None:
        self.embeddings: list[torch.Tensor] = []

    def on_predict_batch_start(self, trainer: Any, module: LightningModule, *arguments: Any) -> None:
        self.hooks = ExitStack()
        self.recorder = self.hooks.enter_context(HeadRecorder(module))

    def on_predict_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, *arguments: Any) -> None:
        self.hooks.close()
        self.embeddings.append(self.recorder.get_vectors(extract_batch_size(batch)).cpu())


@dataclass(frozen=True)
class DeferredCall:
    """Unpickles as `function(*arguments)`. Kindling's reader does not call it."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def _get_hyperparameters(module: LightningModule, spec: Spec) -> dict[str, Any]:
    """The arguments for Lightning's `load_from_checkpoint`, with references in place of their values."""
    stored = {name: value for name, value in module.hparams.items() if _is_plain(value)}
    if (container_name := get_hparams_argument(module)) in spec:  # as in `save_hyperparameters(config)`
        stored, names = {}, [container_name]
    else:
        names = [name for name in module.hparams if name in spec]
    stored = mask_values(stored, map_values_to_references(spec))  # The module may save a value under another name.

    required = list_required_arguments(partial(locate(spec["_target_"])))
    is_complete = set(required) <= {*names, *stored}
    for name in names:
        value = spec[name]
        is_object = any(iterate_targets(value)) and spec.get("_recursive_", True)
        if not (is_object or (spec.get("_convert_") == "none" and isinstance(value, dict | list))):
            stored[name] = value if has_references(value) else stored.get(name, value)
        elif is_complete or name not in required:  # A caller who has to pass objects anyway can load plain data.
            arguments = {"_target_": "builtins.dict", "_convert_": spec.get("_convert_", "all"), name: value}
            stored[name] = DeferredCall(operator.getitem, (DeferredCall(hydra_instantiate, (arguments,)), name))
    return stored


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return type(value) in (bool, int, float, str, type(None))
