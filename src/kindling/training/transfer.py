"""The initial weights: random, pretrained, from a file, or those of an earlier run, which is the *source model*.

The *initial model* is a `Model` too. It names the network to build. Its members, if it has any, hold the weights that
new members start from.
"""

from dataclasses import replace

import numpy as np
import torch

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.instantiate import Spec
from kindling.core.member import Member
from kindling.core.references import resolve_references
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.networks.building import LINEAR, build_member, create_feature_scaler, downloads_weights
from kindling.networks.heads import find_head_parameters
from kindling.runs.checkpoints import get_weights_path, is_kindling_checkpoint, read_weights
from kindling.runs.loading import load_network
from kindling.runs.model import Model
from kindling.training.weight_files import load_matching_weights


def load_source_model(settings: Settings) -> Model | None:
    """None without `init_from`, and if it is a file of plain weights."""
    if not settings.init_from or not is_kindling_checkpoint(get_weights_path(settings.init_from)):
        return None
    return load_network(settings.init_from, trust=settings.trust, use="init_from")


def adopt_network(settings: Settings, source_model: Model) -> Settings:
    """With `init_from`, the network is the checkpoint's."""
    stored_config = source_model.config.get("model", {})
    for key, value in settings.model.items():
        is_overridden = settings.override_keys & {"model", f"model.{key}"}
        if is_overridden and key != "pretrained" and value not in ("auto", source_model.network.get(key)):
            raise UserError(
                f"model.{key} is {value}, but the init_from weights are those of a network with "
                f"{source_model.network.get(key)}. Leave the model's settings out."
            )
    for key in settings.source_class.model_keys:
        if key in settings.config["model"] and key not in stored_config:
            raise UserError(f"The init_from model has no model.{key}. Leave the model's settings out.")
    return settings.replace({"model": source_model.network | {"stack": bool(stored_config.get("stack"))}})


def exclude_seen_samples(data: Data, splits: list[Split], source_model: Model) -> list[Split]:
    """Samples that the source model learned from are not scored, and not validated on where that can be avoided."""
    seen = data.find_seen(source_model.learned)
    data.samples.is_memorized = seen if source_model.predicts else None
    unseen_splits = [
        replace(split, test=split.test[~seen[split.test]]) for split in splits if not seen[split.test].all()
    ]
    if not unseen_splits:
        raise UserError(
            "The init_from model has learned from every test sample, so no score would be honest. Give new samples "
            "as data.test_path, or keep some out of the first run."
        )
    if excluded_count := sum(seen[split.test].sum() for split in splits):
        data.notes.append(f"{excluded_count:,} test samples are not scored, as the init_from model learned from them.")
    return unseen_splits


def create_initial_model(settings: Settings, data: Data, split: Split, source_model: Model | None) -> Model:
    """`split` is the first member's."""
    scratch = settings.transfer == "scratch"
    network = _get_network_spec(settings, loads_checkpoint=bool(settings.init_from))
    initial_model = Model(encoder=data.encoder, network=network, members=[])
    if source_model and scratch:
        initial_model.learned = source_model.learned
    elif source_model and source_model.backbone:  # Its heads are of use only if the backbone stays frozen.
        initial_model = replace(source_model, network=network, backbone=None, predicts=False)
        initial_model.members = [source_model.backbone]
    elif source_model:  # Of an ensemble, only the members with the first one's spec are inherited.
        members = [member for member in source_model.members if member.spec == source_model.members[0].spec]
        initial_model = replace(source_model, network=network, members=members)

    if settings.transfer == "frozen" and data.encoder.caches_features and _has_linear_head(settings, data, network):
        backbone = create_member(settings, data, split, initial_model, 0)
        initial_model = replace(initial_model, backbone=backbone, members=[], predicts=True)
        if source_model and source_model.backbone and source_model.has_head_for(data.target):
            initial_model.members = source_model.members
    if not scratch:
        data.notes.extend(_describe_initial_weights(settings, data, initial_model, source_model))
    return initial_model


def _describe_initial_weights(
    settings: Settings, data: Data, initial_model: Model, source_model: Model | None
) -> list[str]:
    network, transfer = initial_model.network, f"transfer={settings.transfer}"
    origin = settings.config["init_from"] or network.get("name")
    if settings.init_from and not source_model:
        member = create_blank_member(settings, data, replace(initial_model, backbone=None))
        result = load_matching_weights(member.network, _read_weights_file(settings))
        return [f"Loaded the weights of {origin}; {transfer}.", *result.describe()]
    if not source_model and not downloads_weights(settings.model):
        action = f"gets pretrained={network['pretrained']}" if "pretrained" in network else "loads trained weights"
        return [f"The network {action}; {transfer}."]
    head = "head included" if _keeps_head(settings, data, initial_model) or settings.is_zero_shot else "with a new head"
    return [f"Loaded the weights of {origin}, {head}; {transfer}."]


def _read_weights_file(settings: Settings) -> dict[str, torch.Tensor]:
    return read_weights(get_weights_path(str(settings.init_from)))["state_dict"]


def compute_fingerprint(settings: Settings, data: Data, splits: list[Split], source_model: Model | None) -> str:
    """A resume is refused if this has changed. The last tensor of the `init_from` weights stands for them all."""
    test_indices = [split.test for split in splits]
    if not settings.init_from:
        return data.compute_fingerprint(test_indices)
    weights = source_model.members[0].network.state_dict() if source_model else _read_weights_file(settings)
    last_tensors = [value for value in weights.values() if isinstance(value, torch.Tensor)][-1:]
    last_bytes = [tensor.detach().flatten().view(torch.uint8).numpy() for tensor in last_tensors]
    return data.compute_fingerprint(test_indices, *last_bytes)


def _get_network_spec(settings: Settings, *, loads_checkpoint: bool) -> Spec:
    """Weights that will not be used are not downloaded, if the network declares that `pretrained` does only that."""
    scratch = settings.transfer == "scratch"
    if downloads_weights(settings.model) or settings.predates_format_3:
        skips_download = "pretrained" in settings.model and (loads_checkpoint or scratch)
        return settings.model | ({"pretrained": False} if skips_download else {})
    if scratch and resolve_references(settings.model.get("pretrained")):
        raise UserError(
            f"transfer=scratch contradicts model.pretrained={settings.model['pretrained']}, which your network "
            "receives unchanged. Set model.pretrained=false, or null, as your network expects."
        )
    return settings.model


def _has_linear_head(settings: Settings, data: Data, network: Spec) -> bool:
    """Whether a linear model of cached features can replace the network's head."""
    if downloads_weights(network):
        return True
    member = create_blank_member(settings, data, Model(encoder=data.encoder, network=network, members=[]))
    return hasattr(getattr(member.network, "head", None), "in_features")


def create_blank_member(settings: Settings, data: Data, initial_model: Model) -> Member:
    """A member of the right shape, which has seen no data."""
    task = settings.task_class
    outputs = data.target.outputs if task.predicts else task.projection
    if initial_model.backbone:
        return build_member(LINEAR, create_feature_scaler(initial_model.backbone), outputs)
    return build_member(initial_model.network, data.encoder.create_scaler(), outputs, data.encoder.create_shortcut())


def create_member(settings: Settings, data: Data, split: Split, initial_model: Model, index: int) -> Member:
    """The member that will train on this split, with its scaling fitted or inherited."""
    indices = all_indices = settings.task_class.get_epoch_indices(split)
    if len(indices) > data.max_fitted_samples:
        indices = np.random.default_rng(0).choice(indices, data.max_fitted_samples, replace=False)
    torch.manual_seed(split.seed)
    member = create_blank_member(settings, data, initial_model)
    if settings.task_class.predicts:
        data.initialize_member(member, indices)
    if initial_model.members:
        _inherit_weights(
            member,
            initial_model.members[index % len(initial_model.members)],
            keep_head=_keeps_head(settings, data, initial_model),
        )
        data.adapt_member(member, indices)
        return member
    if fit_scaler := getattr(member.scaler, "fit", None):
        fit_scaler(data.inputs[all_indices if isinstance(data.inputs, torch.Tensor) else indices])
        if adapt := getattr(member.network, "adapt", None):
            with torch.no_grad():
                adapt(member.scaler(data.inputs[indices]))
    if settings.init_from and settings.transfer != "scratch" and not initial_model.backbone:
        load_matching_weights(member.network, _read_weights_file(settings))
    return member


def _keeps_head(settings: Settings, data: Data, initial_model: Model) -> bool:
    return bool(initial_model.members) and settings.task_class.predicts and initial_model.has_head_for(data.target)


def _inherit_weights(member: Member, source: Member, *, keep_head: bool) -> None:
    weights = source.state_dict()
    if not keep_head:
        head_parameters = find_head_parameters(member.network)
        weights |= {
            name: tensor
            for name, tensor in member.state_dict(keep_vars=True).items()
            if tensor in head_parameters or name.startswith(("network.head.", "shortcut.", "center", "spread"))
        }
    try:
        member.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(f"The init_from weights do not fit: {str(error)[:300]}") from error
