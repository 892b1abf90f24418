"""Which parameters learn. `transfer=frozen`, `transfer=lora`, `trainable` and `body_rate=0` each select a set."""

import re
from collections.abc import Iterable, Sequence

from torch import nn

from kindling.core.errors import UserError
from kindling.core.member import Member
from kindling.core.settings import Settings
from kindling.networks.heads import find_head_parameters
from kindling.training.lora import add_adapters

MAX_LISTED_NAMES = 24


def select_trainable(member: Member, settings: Settings) -> None:
    """Set `requires_grad` and the train mode of a new member. With no selection, the network's own flags hold."""
    member.train()  # `from_pretrained` returns a network in eval mode.
    head = find_head_parameters(member.network)
    named_parameters = {name.removeprefix("network."): parameter for name, parameter in member.named_parameters()}
    selected = match_parameters(named_parameters, settings.trainable or [], head)
    if settings.transfer == "lora":
        selected |= head | add_adapters(member.network, settings.lora or {})
    if settings.transfer == "frozen" or settings.body_rate == 0:
        selected = head
    if selected:
        freeze_others(member, selected)
    elif settings.transfer != "scratch":
        set_frozen_to_eval(member)


def match_parameters(
    named_parameters: dict[str, nn.Parameter], patterns: Sequence[str], head: set[nn.Parameter]
) -> set[nn.Parameter]:
    """The parameters whose names contain a pattern, where `layer.1` is not in `layer.11`. `head` selects the head."""
    selected: set[nn.Parameter] = set()
    for pattern in map(str, patterns):
        # Neither end of a match may lie between two digits.
        expression = re.compile(rf"(?!(?<=\d)\d){re.escape(pattern)}(?!(?<=\d)\d)")
        matches = {parameter for name, parameter in named_parameters.items() if expression.search(name)}
        if not (matches := head if pattern == "head" else matches):
            candidates = ", ".join(dict.fromkeys([*list_prefixes(named_parameters, MAX_LISTED_NAMES), "head"]))
            raise UserError(f"trainable: no parameter name contains {pattern!r}. Candidates: {candidates}.")
        selected |= matches
    return selected


def list_prefixes(names: Iterable[str], max_count: int) -> list[str]:
    """The dotted names, cut to the most components that leave at most `max_count` distinct prefixes."""
    paths = [name.split(".") for name in names]
    for length in range(max(map(len, paths), default=1), 0, -1):
        prefixes = list(dict.fromkeys(".".join(path[:length]) for path in paths))
        if len(prefixes) <= max_count:
            return prefixes
    return [*prefixes[:max_count], "..."]


def freeze_others(module: nn.Module, selected: set[nn.Parameter]) -> None:
    for parameter in module.parameters():
        parameter.requires_grad = parameter in selected and (parameter.is_floating_point() or parameter.is_complex())
    set_frozen_to_eval(module)


def set_frozen_to_eval(root: nn.Module) -> None:
    """A submodule whose parameters are all frozen keeps its BatchNorm statistics, and has no dropout."""
    is_frozen = False
    for module in root.modules():
        if flags := [parameter.requires_grad for parameter in module.parameters()]:
            is_frozen = not any(flags)
        elif not getattr(module, "track_running_stats", False):  # BatchNorm without parameters follows its predecessor.
            continue
        if is_frozen:
            module.eval()


def describe_trainable(module: nn.Module, frozen_count: int = 0) -> str:
    """`frozen_count` is the number of parameters in a frozen backbone outside `module`."""
    parameters = [parameter for parameter in module.parameters() if not nn.parameter.is_lazy(parameter)]
    total_count = frozen_count + sum(parameter.numel() for parameter in parameters)
    trainable_count = sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
    return f"Training {trainable_count:,} of {total_count:,} parameters ({trainable_count / max(1, total_count):.1%})."
