"""The values that a setting may take, stated in its type: `members: PositiveInt`.

A parameter without one of these annotations is not validated.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from kindling.core.errors import UserError


@dataclass(frozen=True)
class Rule:
    expected: str
    test: Callable[[Any], bool]


def create_integer_rule(minimum: int, maximum: int | None = None) -> Rule:
    expected = f"a whole number from {minimum}" + (f" to {maximum:,}" if maximum else "")
    return Rule(expected, lambda value: type(value) is int and minimum <= value <= (maximum or 2**31 - 1))


def create_number_rule(expected: str, test: Callable[[float], bool]) -> Rule:
    return Rule(expected, lambda value: type(value) in (int, float) and math.isfinite(value) and test(value))


def one_of(*options: Any) -> Rule:
    return Rule(" or ".join(str(option).lower() for option in options), lambda value: value in options)


NonNegativeInt = Annotated[int, create_integer_rule(0)]
PositiveInt = Annotated[int, create_integer_rule(1)]
PositiveFloat = Annotated[float, create_number_rule("a number above 0", lambda value: value > 0)]
NonNegativeFloat = Annotated[float, create_number_rule("a number from 0", lambda value: value >= 0)]
Fraction = Annotated[float, create_number_rule("a share between 0 and 1", lambda value: 0 < value < 1)]
FractionOrZero = Annotated[float, create_number_rule("a share from 0 to below 1", lambda value: 0 <= value < 1)]
Flag = Annotated[bool, one_of(True, False)]
Names = Annotated[list[str], Rule("a list such as [a,b]", lambda value: isinstance(value, list))]


def validate_value(key: str, value: Any, annotation: Any) -> None:
    """Refuse a value that breaks the rule in its annotation. `auto` passes, as it is resolved later."""
    options = (annotation, *get_args(annotation))
    rules = [rule for option in options for rule in getattr(option, "__metadata__", ()) if isinstance(rule, Rule)]
    optional = type(None) in options
    if not rules or (isinstance(value, str) and value == "auto") or (value is None and optional):
        return
    if not rules[0].test(value):
        raise UserError(f"{key}: expected {rules[0].expected}{', or null' if optional else ''}, got {value!r}.")
