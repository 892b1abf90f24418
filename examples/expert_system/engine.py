"""Rules in a YAML file, and an engine that chains them forward."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from kindling import UserError
from kindling.data.sheet import Sheet, normalize_name
from kindling.data.table.columns import read_column

FLAGS = {"true": True, "false": False}
READERS = {  # the tests that a condition may have, and how each one's value is read
    **dict.fromkeys(["above", "at_most"], float),
    **dict.fromkeys(
        ["is", "is_not"], lambda value: [*map(normalize_name, value if isinstance(value, list) else [value])]
    ),
    **dict.fromkeys(["known", "or_missing"], lambda value: FLAGS[value.lower()]),
}

Tests = dict[str, Any]  # on one fact; all must hold
Facts = dict[str, float | str]  # by folded name; what is missing has no entry


@dataclass(frozen=True)
class Rule:
    name: str
    conditions: dict[str, Tests]
    conclusions: dict[str, str]

    def applies(self, facts: Facts) -> bool:
        return all(holds(tests, facts.get(name)) for name, tests in self.conditions.items())


def holds(tests: Tests, value: float | str | None) -> bool:
    if value is None:
        return tests.get("or_missing", False) or tests.get("known") is False
    if isinstance(value, str):
        word = normalize_name(value)
        passes = word in tests.get("is", [word]) and word not in tests.get("is_not", [])
    else:
        passes = tests.get("above", -math.inf) < value <= tests.get("at_most", math.inf)
    return passes and tests.get("known", True)


def infer(rules: list[Rule], goal: str, facts: Facts) -> tuple[str, list[str]]:
    """Fire the first rule that applies and adds a fact, and start over, until the goal is known or none is left."""
    facts, fired = dict(facts), []
    while goal not in facts:
        rule = next((rule for rule in rules if rule.conclusions.keys() - facts.keys() and rule.applies(facts)), None)
        if rule is None:
            break
        facts = rule.conclusions | facts  # A fact never changes, so this ends.
        fired.append(rule.name)
    return str(facts.get(goal, "")), fired


class PlainLoader(yaml.BaseLoader):
    """Builds only text, lists and mappings: `no` stays a word, and a tag can run nothing."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        mapping = super().construct_mapping(node, deep)
        if len({normalize_name(key) for key in mapping}) < len(node.value):
            raise yaml.YAMLError(f"a name is repeated in the mapping at line {node.start_mark.line + 1}")
        return mapping


def read_rules(path: Path) -> tuple[list[Rule], str]:
    """The rules and their goal."""
    try:
        base = yaml.load(path.read_bytes(), PlainLoader)
    except yaml.YAMLError as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    if not (isinstance(base, dict) and isinstance(base.get("goal"), str) and isinstance(base.get("rules"), list)):
        raise UserError(f"{path}: expected `goal: NAME` and a list of `rules:`.")
    rules = []
    for number, entry in enumerate(base["rules"], start=1):
        try:
            rules.append(parse_rule(entry, number))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{path}, rule {number}: cannot use {entry}. Expected name: TEXT, if: {{FACT: {{TEST: VALUE}}}} and "
                f"then: {{FACT: VALUE}}, with tests from {', '.join(READERS)}."
            ) from error
    if not any(normalize_name(base["goal"]) in rule.conclusions for rule in rules):
        raise UserError(f"{path}: no rule concludes the goal, {base['goal']}.")
    return rules, normalize_name(base["goal"])


def parse_rule(entry: dict[str, Any], number: int) -> Rule:
    if entry.keys() - {"name", "if", "then"} or not all(isinstance(value, str) for value in entry["then"].values()):
        raise ValueError
    conditions = {
        normalize_name(name): {test: READERS[test](value) for test, value in tests.items()}
        for name, tests in entry.get("if", {}).items()
    }
    conclusions = {normalize_name(name): value for name, value in entry["then"].items()}
    return Rule(str(entry.get("name", f"rule {number}")), conditions, conclusions)


def consult(path: Path, sheets: list[Sheet]) -> pd.DataFrame:
    """For each row, the answer and the rules that fired. A fact that some rule concludes is never read from a row."""
    rules, goal = read_rules(path)
    concluded, columns = {name for rule in rules for name in rule.conclusions}, {}
    for name in dict.fromkeys(name for rule in rules for name in rule.conditions):
        tests = {test for rule in rules for test in rule.conditions.get(name, ())}
        numeric = bool(tests & {"above", "at_most"})
        if numeric and (tests & {"is", "is_not"} or name in concluded):
            raise UserError(f"{path} treats {name} both as a number and as a word. Choose one.")
        if name not in concluded:
            numeric |= not tests & {"is", "is_not"} and sheets[0].kind(name) == "number"
            columns[name] = read_column(sheets, name, "number" if numeric else "category").tolist()
    answers = []
    for row in range(sum(map(len, sheets))):
        facts = {name: cells[row] for name, cells in columns.items() if cells[row] != "" and not pd.isna(cells[row])}
        answer, fired = infer(rules, goal, facts)
        answers.append((answer, " > ".join(fired)))
    return pd.DataFrame(answers, columns=["predicted", "because"])
