"""A run's settings, typed and frozen. `configs/train.yaml` explains each one."""

import copy
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

from lightning import LightningModule

from kindling.core import rules
from kindling.core.config import (
    Config,
    flatten_config,
    get_override_keys,
    get_source_class,
    get_value,
    is_custom_data,
    read_group_option,
    set_value,
)
from kindling.core.errors import UserError
from kindling.core.instantiate import Spec, get_parameters, locate, substitute_run_dir
from kindling.core.plugin import Source
from kindling.core.references import resolve_references
from kindling.core.rules import Flag, FractionOrZero, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

# Keys that are grouped in a section, but are not arguments of its `_target_`.
NOT_ARGUMENTS = {"data": ("batch_size", "labels"), "evaluation": ("validation", "group", "time"), "model": ("stack",)}


def _create_field(key: str) -> Any:
    """A field whose key in the config differs from its name."""
    return field(metadata={"key": key})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A field may hold "auto" until `resolve_defaults` has seen the data. Nothing changes after that."""

    config: Config = field(repr=False)  # all keys as config.yaml holds them, with unresolved references
    is_custom_module: bool  # The model is a LightningModule, which brings its own loss and optimizer.
    has_custom_data: bool  # The data is a Dataset or a LightningDataModule.

    command: list[str]
    run_dir: str | None
    seed: NonNegativeInt
    metric: str
    maximize: Flag
    baselines: Flag
    trust: list[str]

    # What to build. Each has a `_target_`, or holds specs that do.
    data: Spec
    test_data: Spec | None
    plain_data: dict[str, Any] | None  # replaces arguments of `data` for validation, test and prediction
    model: Spec  # It is saved in model.ckpt, so its references are resolved only by `instantiate`.
    task: Spec
    loss: Spec
    optimizer: Spec
    schedule: Spec
    evaluation: Spec
    metrics: dict[str, Spec]
    callbacks: dict[str, Spec]
    logger: dict[str, Spec]
    trainer: dict[str, Any]  # the arguments of Lightning's Trainer
    loader: dict[str, Any]  # the arguments of the DataLoader, for a Dataset

    # How to split.
    split_seed: NonNegativeInt = _create_field("evaluation.seed")
    validation: FractionOrZero = _create_field("evaluation.validation")
    group: str | None = _create_field("evaluation.group")
    split_time: str | None = _create_field("evaluation.time")
    labels: PositiveInt | None = _create_field("data.labels")

    # How to train.
    members: PositiveInt
    ensemble: list[dict[str, Any]]  # dotted keys, and the values that they have for a share of the members
    side_by_side: Flag
    trace: Annotated[str | bool, rules.one_of("auto", False)] | None  # None in a config of format 1 or 2
    compile: Flag | None  # None in a config of format 1 or 2
    batch_size: PositiveInt | None = _create_field("data.batch_size")
    updates: PositiveInt
    patience: NonNegativeInt | None
    label_smoothing: FractionOrZero
    temperature_scaling: Flag
    refit: Flag
    muon: Flag
    learning_rate: PositiveFloat | None = _create_field("optimizer.lr")
    weight_decay: NonNegativeFloat | None = _create_field("optimizer.weight_decay")
    max_epochs: Annotated[int, rules.create_integer_rule(-1)] | None = _create_field("trainer.max_epochs")
    validate_every: PositiveInt | None = _create_field("trainer.check_val_every_n_epoch")
    accelerator: str = _create_field("trainer.accelerator")
    precision: str = _create_field("trainer.precision")

    # Where to start.
    init_from: str | None
    transfer: Annotated[str, rules.one_of("finetune", "lora", "frozen", "scratch")]
    body_rate: NonNegativeFloat
    head_first: FractionOrZero
    # These three are None in a config of format 1 or 2.
    trainable: rules.Names | None
    layer_decay: Annotated[float, rules.create_number_rule("a number above 0, up to 1", lambda x: 0 < x <= 1)] | None
    lora: dict[str, Any] | None  # the arguments of peft's LoraConfig

    @classmethod
    def parse(cls, config: Config) -> Settings:
        """Check a composed config, and give its keys their types."""
        config = copy.deepcopy(config)
        model = locate(config["model"].get("_target_", "model._target_"))
        is_custom_module = isinstance(model, type) and issubclass(model, LightningModule)
        _validate_lightning_package(model)
        has_custom_data = is_custom_data(config["data"].get("_target_"))
        for group in ("loss", "schedule"):
            if isinstance(config[group], str) and config[group] != "auto":
                config[group] = read_group_option(group, config[group])

        values: dict[str, Any] = {
            "config": config,
            "is_custom_module": is_custom_module,
            "has_custom_data": has_custom_data,
        }
        for definition in fields(cls):
            if (name := definition.name) in values:
                continue
            key = definition.metadata.get("key", name)
            if has_custom_data and key.startswith("data."):
                key = key.replace("data.", "loader.")
            values[name] = substitute_run_dir(get_value(config, key), config["run_dir"])
            if name not in ("model", "command"):
                values[name] = resolve_references(values[name])
            rules.validate_value(key, values[name], definition.type)
        custom_sections = {"data": has_custom_data, "model": is_custom_module or _takes_argument(model, "stack")}
        for section, keys in NOT_ARGUMENTS.items():
            if not custom_sections.get(section):
                values[section] = {key: value for key, value in values[section].items() if key not in keys}
        for key in get_source_class(config).model_keys:
            values["model"].pop(key, None)
        if not isinstance(config["ensemble"], list) or not all(isinstance(entry, dict) for entry in config["ensemble"]):
            raise UserError("ensemble: expected a list of settings, as in [{model.depth:2},{model.depth:4}].")
        values["ensemble"] = [flatten_config(entry) for entry in config["ensemble"]]
        values["side_by_side"] = values["side_by_side"] and not has_custom_data
        return cls(**values)

    @property
    def override_keys(self) -> set[str]:
        """The keys and groups that the user set on the command line."""
        return get_override_keys(self.config)

    @property
    def source_class(self) -> type[Source]:
        return get_source_class(self.config)

    @property
    def task_class(self) -> Any:
        return locate(self.task["_target_"])

    @property
    def preset(self) -> str | None:
        """The name under which the network's class asks for tuned defaults. A copy or a subclass keeps it."""
        return getattr(locate(self.model["_target_"]), "preset", None)

    @property
    def is_zero_shot(self) -> bool:
        """Whether the network's pretrained head needs no training, as is true of a forecaster's."""
        return getattr(locate(self.model["_target_"]), "is_zero_shot", False) is True

    @property
    def may_vectorize(self) -> bool:
        """Whether the network's members may be vectorized."""
        allowed = bool(self.config["model"].get("stack")) and "stack" not in self.model
        return self.side_by_side and allowed

    @property
    def predates_format_3(self) -> bool:
        """Whether an earlier release began this run, which then continues with that release's splits."""
        return self.config.get("format", 3) < 3

    def replace(self, values: dict[str, Any]) -> Settings:
        """A copy with other values for these dotted keys."""
        config = copy.deepcopy(self.config)
        for key, value in values.items():
            set_value(config, key, value)
        return self.parse(config)

    def fill(self, values: dict[str, Any]) -> Settings:
        """A copy in which those of the keys that are still `auto` have these values."""
        values = {key: value for key, value in values.items() if get_value(self.config, key) == "auto"}
        if self.has_custom_data:  # "auto" may be an argument of the user's Dataset.
            values = {key: value for key, value in values.items() if not key.startswith("data.")}
        return self.replace(values)


def _takes_argument(function: Any, name: str) -> bool:
    try:
        return name in get_parameters(function)
    except ValueError, TypeError:  # It has no signature.
        return False


def _validate_lightning_package(model: Any) -> None:
    """On the command line, `import pytorch_lightning` gives `lightning.pytorch`. In the caller's process it cannot."""
    if any(base.__module__.startswith("pytorch_lightning.") for base in getattr(model, "__mro__", ())):
        raise UserError(f"{model.__name__} imports pytorch_lightning. Write `import lightning.pytorch as pl` instead.")
