"""`init_from=FILE`: fit the tensors of a state dict, a safetensors file or a Lightning checkpoint to any network."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from kindling.core.errors import UserError
from kindling.networks.heads import find_head, find_head_parameters
from kindling.training.freezing import list_prefixes

MIN_SHARE = 0.5  # of the network's body, and of the file's tensors, that must fit
MAX_LISTED_NAMES = 8
# `torch.compile` inserts the first. BERT's published files have the others.
KEY_REPLACEMENTS = {"_orig_mod.": "", "LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


@dataclass(frozen=True)
class LoadResult:
    loaded: list[str]  # keys of the network
    skipped: list[str]  # keys of the file that the network lacks, or has in another shape
    new: list[str]  # keys of the network that keep their initial values

    def describe(self) -> list[str]:
        lines = []
        for label, keys in vars(self).items():
            names = f" ({', '.join(list_prefixes(keys, MAX_LISTED_NAMES))})" if keys else ""
            lines.append(f"Tensors {label}: {len(keys):,}{names}.")
        return lines


def load_matching_weights(network: nn.Module, weights: dict[str, Any], *, min_share: float = MIN_SHARE) -> LoadResult:
    """Load the entries that fit by name and shape. The file's keys and the network's may differ in a prefix."""
    state = network.state_dict(keep_vars=True)
    file_prefix, network_prefix = _infer_prefixes(weights, state)
    file_keys = {
        network_prefix + _normalize_key(key).removeprefix(file_prefix): key
        for key in weights
        if _normalize_key(key).startswith(file_prefix)
    }
    matches = {key: file_keys[_normalize_key(key)] for key in state if _normalize_key(key) in file_keys}
    matches = {key: file_key for key, file_key in matches.items() if _fits(weights[file_key], state[key])}
    matches |= _match_head(network, weights, matches)

    loaded_ids = {id(state[key]) for key in matches}  # A tied weight has several keys, of which a file may hold one.
    used_keys = set(matches.values())
    result = LoadResult(
        loaded=list(matches),
        skipped=[key for key in weights if key not in used_keys],
        new=[key for key, value in state.items() if id(value) not in loaded_ids and _is_learned(key, value)],
    )
    body_share = _compute_body_share(network, loaded_ids)
    if min(body_share, len(matches) / max(1, len(file_keys))) < min_share or not matches:
        examples = f"The file has {_format_examples(result.skipped or list(weights), weights)}"
        raise UserError(
            f"The init_from weights do not fit: {len(matches):,} of the file's {len(weights):,} tensors match by name "
            f"and shape, and cover {body_share:.0%} of the network's body. {examples}, and the network has "
            f"{_format_examples(result.new or list(state), state)}. Set model to the network that they are from."
        )
    network.load_state_dict({key: weights[file_key] for key, file_key in matches.items()}, strict=False)
    return result


def _match_head(network: nn.Module, weights: dict[str, Any], matches: dict[str, str]) -> dict[str, str]:
    """Libraries name a linear head differently, so it takes the file's only unused layer of its shape."""
    head, used_keys = find_head(network), set(matches.values())
    prefix = next((f"{name}." for name, module in network.named_modules() if module is head), "")
    if not (matches and prefix and isinstance(head, nn.Linear)) or f"{prefix}weight" in matches:
        return {}
    state = head.state_dict(keep_vars=True)
    layers = [key.removesuffix("weight") for key in weights if key.endswith(".weight") and key not in used_keys]
    layers = [layer for layer in layers if all(_fits(weights.get(layer + key), state[key]) for key in state)]
    return {prefix + key: layers[0] + key for key in state} if len(layers) == 1 else {}


def _is_learned(key: str, value: Any) -> bool:
    """Other buffers are mostly constants, which a file need not hold."""
    return isinstance(value, nn.Parameter) or key.endswith(("running_mean", "running_var"))


def _infer_prefixes(weights: dict[str, Any], state: dict[str, Any]) -> tuple[str, str]:
    """The prefixes of the file's and of the network's keys under which most tensors fit. Ties go to short ones."""
    network_entries = defaultdict(list)
    for key, value in state.items():
        for prefix, suffix in _iterate_cuts(key):
            network_entries[suffix].append((prefix, value))
    counts: Counter[tuple[str, str]] = Counter()
    for key, file_value in weights.items():
        for file_prefix, suffix in _iterate_cuts(key):
            for prefix, value in network_entries[suffix]:
                # A bare name such as `weight` does not identify a layer.
                if ("." in suffix or not (file_prefix and prefix)) and _fits(file_value, value):
                    counts[file_prefix, prefix] += 1
    return max(counts, key=lambda pair: (counts[pair], -"".join(pair).count(".")), default=("", ""))


def _iterate_cuts(key: str) -> Iterator[tuple[str, str]]:
    parts = _normalize_key(key).split(".")
    for index in range(len(parts)):
        yield "".join(f"{part}." for part in parts[:index]), ".".join(parts[index:])


def _normalize_key(key: str) -> str:
    for old, new in KEY_REPLACEMENTS.items():
        key = key.replace(old, new)
    return key


def _fits(file_value: Any, value: Any) -> bool:
    if not isinstance(value, Tensor):  # A module's extra state may be any value.
        return True
    return isinstance(file_value, Tensor) and (nn.parameter.is_lazy(value) or file_value.shape == value.shape)


def _compute_body_share(network: nn.Module, loaded_ids: set[int]) -> float:
    head = find_head_parameters(network)
    body = [weight for weight in network.parameters() if weight not in head and not nn.parameter.is_lazy(weight)]
    total_count = sum(weight.numel() for weight in body)
    return sum(weight.numel() for weight in body if id(weight) in loaded_ids) / total_count if total_count else 1.0


def _format_examples(keys: list[str], state: dict[str, Any]) -> str:
    tensors = {key: state[key] for key in keys if isinstance(state[key], Tensor)}
    examples = [f"{key} {list(tensor.shape)}" for key, tensor in tensors.items() if not nn.parameter.is_lazy(tensor)]
    return " and ".join(examples[:2]) or "no tensors"
