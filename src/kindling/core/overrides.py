"""Quote and parse command-line overrides, so that paths and column names keep their exact text."""

import csv
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

INPUT_PATHS = ("init_from", "data.path", "data.test_path")  # These are saved in full, to resume from any folder.
PATHS = ("run_dir", "resume", "checkpoint", "input", "output", *INPUT_PATHS)
# Paths and column names are taken as typed, although Hydra's grammar would refuse them or read them as numbers.
LITERAL = (
    *PATHS,
    "model.pretrained",
    "data.target",
    "data.image",
    "data.sheet",
    "evaluation.group",
    "evaluation.time",
    "metric",
)
LITERAL_LISTS = ("data.features", "data.drop", "data.categories", "data.known", "data.missing", "runs", "trust")
LITERAL_OR_LIST = ("data.time", "data.id")
SWEEP_COMMA = r",(?![^\[]*\])"  # a comma outside brackets


def quote_override(override: str, *, sweep: bool = False) -> str:
    """The override with its paths and column names quoted."""
    key, _, value = override.partition("=")
    name, bracketed = key.lstrip("+"), value.startswith("[") and value.endswith("]")
    if value == "null" or (name == "model.pretrained" and value.lower() in ("true", "false")):
        return override
    if name in LITERAL_LISTS or (name in LITERAL_OR_LIST and bracketed):
        if sweep and "],[" in value:
            return override
        return f"{key}=[{','.join(map(quote_text, _split_items(value[1:-1] if bracketed else value)))}]"
    if name == "data.label_separator":
        return f"{key}={quote_text(value)}"
    if name in LITERAL + LITERAL_OR_LIST:
        return f"{key}={','.join(map(quote_text, re.split(SWEEP_COMMA, value) if sweep else [value]))}"
    return override


def _split_items(text: str) -> list[str]:
    quote = "'" if text.startswith("'") else '"'
    return [item.strip() for item in next(csv.reader([text], quotechar=quote, skipinitialspace=True))]


def parse_names(value: str | Sequence[str] | None, *, min_count: int = 2) -> list[str]:
    """The names in a key that is taken as typed, where `[a,b]` arrives as text. A shorter list is one name."""
    if not isinstance(value, str):
        return [str(name) for name in value or ()]
    items = _split_items(value[1:-1]) if value.startswith("[") and value.endswith("]") else []
    return items if len(items) >= min_count else [value] if value else []


def format_name_list(names: Sequence[Any]) -> str:
    """The inverse of `parse_names`."""
    return "[" + ",".join('"' + str(name).replace('"', '""') + '"' for name in names) + "]"


def quote_text(text: str) -> str:
    keyword = text.lower() in ("true", "false", "null", "inf", "nan")
    plain = re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and not keyword
    already_quoted = re.fullmatch(r"""(['"]).*\1""", text)
    if plain or already_quoted:
        return text
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def parse_override_value(override: str) -> Any:
    """For a class of the user's, to which 3 is a number whatever the key is called, as in any Hydra project."""
    try:
        return OverridesParser.create().parse_override(override).value()
    except HydraException:
        return override.partition("=")[2]


def format_override_value(value: Any) -> str:
    """A value as an override."""
    if isinstance(value, list):
        return f"[{','.join(map(format_override_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{format_override_value(each)}" for key, each in value.items()) + "}"
    return "null" if value is None else str(value)
