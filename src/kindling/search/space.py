"""The settings that a search varies, as Optuna's distributions."""

from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from kindling.core.config import flatten_config, read_group_option
from kindling.core.errors import UserError
from kindling.core.references import resolve_references
from kindling.core.settings import Settings


@dataclass(frozen=True)
class SearchSpace:
    distributions: dict[str, BaseDistribution]  # by dotted key. Each includes the key's default.
    defaults: dict[str, Any]
    constants: dict[str, Any]  # values that the data requires of all trials


def create_search_space(search: dict[str, Any], default: Settings, sample_count: int) -> SearchSpace:
    values = flatten_config(resolve_references(default.config))
    rules = _flatten_rules(search)
    if default.is_custom_module:  # The shipped rules are about the shipped networks.
        shipped = {} if "search" in default.override_keys else _flatten_rules(read_group_option("search", "default"))
        rules = {key: rule for key, rule in rules.items() if rule != shipped.get(key)}
        if unknown := rules.keys() - values.keys():
            raise UserError(f"search.{min(unknown)}: there is no key {min(unknown)}. Add it to the YAML file.")
    rules = {key: rule for key, rule in rules.items() if key in values and not _is_fixed(key, default)}
    if not rules:
        raise UserError(
            "Nothing is left to search: every key of the search space is set, or does not apply. Name keys as in "
            "+search.model.lr.range=[0.0001,0.1] +search.model.lr.log=true or +search.model.width.choices=[32,64]."
        )

    choices = {key: _list_choices(key, rule, values[key]) for key, rule in rules.items() if not _is_range(rule)}
    constants = default.source_class.constrain_search(choices, default.config, sample_count)
    distributions: dict[str, BaseDistribution] = {
        key: CategoricalDistribution(choices[key]) if key in choices else _create_range(rule, values[key])
        for key, rule in rules.items()
    }
    return SearchSpace(distributions, {key: values[key] for key in rules}, constants)


def _flatten_rules(search: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rules: dict[str, dict[str, Any]] = {}
    for path, value in flatten_config(search).items():
        key, _, option = path.rpartition(".")
        rules.setdefault(key, {})[option] = value
    return rules


def _is_fixed(key: str, default: Settings) -> bool:
    if key in default.override_keys:
        return True
    if default.is_custom_module:
        return False
    if default.init_from:  # The checkpoint fixes the network and the encoder.
        return key.startswith("model.") or (key.startswith("data.") and key != "data.batch_size")
    if "model" in default.override_keys:  # The user has chosen the family.
        return key.startswith("model.") if default.model.get("depth") == 0 else key == "model.activation"
    return False


def _is_range(rule: dict[str, Any]) -> bool:
    return "range" in rule and len(rule["range"]) == 2


def _create_range(rule: dict[str, Any], default: float) -> FloatDistribution:
    low, high = min(*rule["range"], default), max(*rule["range"], default)
    return FloatDistribution(low, high, log=rule.get("log", False) and low > 0)


def _list_choices(key: str, rule: dict[str, Any], default: Any) -> list[Any]:
    if "times" in rule:
        choices = [default * factor for factor in rule["times"]]
        if isinstance(default, int):
            choices = [max(1, round(choice)) for choice in choices]
    elif "choices" in rule:
        choices = rule["choices"]
    else:
        raise UserError(f"search.{key}: expected choices, times or a range of two numbers, got {rule}.")
    return list(dict.fromkeys([default, *choices]))
