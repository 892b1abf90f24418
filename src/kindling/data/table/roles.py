"""What each column of a table is for: an input of some kind, an ID, or nothing."""

import re

import pandas as pd

from kindling.core.errors import UserError
from kindling.data.notes import format_names
from kindling.data.sheet import Sheet
from kindling.data.sheet.labels import find_conflicting_spellings
from kindling.data.table.columns import read_column
from kindling.data.table.text import UNSPACED

INPUTS = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Text"}
CONSTANT, ID, NAMES, FREE_TEXT = "constant", "an ID", "names", "free text"  # why a column is left out
NOT_TEXT = "this model reads only text"

KEY_NAME = re.compile(r"(?i:(^|[ _.-])(id|key|uuid)$)|[a-z]I[dD]$")
CODE_NAME = re.compile(
    r"(?i:(^|[ _.#-])(sku|ean|upc|isbn|mrn|ssn|barcode|code|no|nr|num|number|ref|reference|serial"
    r"|phone|telephone|mobile|account|invoice|ticket|order|article)\.?$)|[a-z](Code|No|Nr|Number)$|#$"
)
QUANTITY_NAME = re.compile(
    r"(?i)price|cost|amount|value|income|salary|wage|pay|revenue|sales|profit|budget|balance|total|count|size|area"
    r"|volume|population|bytes|views|miles|distance|usd|eur|gdp|time|date|stamp|epoch|_at$|north|east|coord"
)
MIN_CODE_DIGITS = 5  # for integers under a CODE_NAME that are not unique
MIN_KEY_DIGITS = 7  # for unique integers of one length under any other name
UNIQUE_SHARE = 0.98  # A key may have a few duplicates.
ROW_NAME = re.compile(r"(?i)(^|[ _.-])index$|^unnamed|^(row|no|nr)\.?$")
OUTPUT_NAME = re.compile("row|split|actual|predicted|lower|upper|p_.*")


def choose_roles(
    sheet: Sheet, names: list[str], categories: list[str], text: list[str] | None, *, by_hand: bool
) -> dict[str, str]:
    """The user's word comes first. Without a list of `text` columns, all free text is an input."""
    roles = {}
    for name in names:
        if name in categories:
            roles[name] = "category"
        elif name in (text or ()):
            roles[name] = "text"
        else:
            roles[name] = find_role(sheet, name)
            if by_hand and roles[name] == NAMES:
                roles[name] = "text"
            if roles[name] == "text" and text is not None:
                roles[name] = FREE_TEXT
            if by_hand and roles[name] not in INPUTS:
                roles[name] = infer_plain_kind(sheet, name)
    return roles


def refine_number_role(sheet: Sheet, name: str) -> str:
    """The role of a numeric column whose integers may be keys or codes, such as SKUs, rather than quantities."""
    values = pd.Series(sheet.numbers(name)).dropna()
    if (values % 1 != 0).any() or values.min() < 0 or QUANTITY_NAME.search(name.casefold().replace("account", "")):
        return "number"
    is_unique = values.nunique() >= max(UNIQUE_SHARE * len(values), 20)
    digits = len(f"{values.min():.0f}")
    if not CODE_NAME.search(name):
        return ID if is_unique and MIN_KEY_DIGITS <= digits == len(f"{values.max():.0f}") else "number"
    if digits >= MIN_CODE_DIGITS:
        return "category" if values.nunique() <= len(values) / 2 else ID
    return ID if is_unique else "number"


def select_inputs(roles: dict[str, str]) -> dict[str, str]:
    return {name: role for name, role in roles.items() if role in INPUTS}


def keep_text_roles(roles: dict[str, str], source: str) -> dict[str, str]:
    """For a network that reads nothing but text."""
    if "text" not in roles.values():
        raise UserError(f"This model reads text, and {source} has no column of it. Name one, as in data.text=[review].")
    return {name: NOT_TEXT if role in INPUTS and role != "text" else role for name, role in roles.items()}


def describe_roles(roles: dict[str, str]) -> list[str]:
    lines = []
    for kind, title in INPUTS.items():
        if names := [name for name, role in roles.items() if role == kind]:
            lines.append(f"{title}: {format_names(names)}.")
    if unread := [name for name, role in roles.items() if role == NOT_TEXT]:
        lines.append(f"Left out, as {NOT_TEXT}: {format_names(unread)}. model=relu reads all columns.")
    if left_out := [f"{name} ({role})" for name, role in roles.items() if role not in (*INPUTS, NOT_TEXT)]:
        lines.append(f"Left out: {format_names(left_out)}. data.features chooses by hand, and data.text reads as text.")
    return lines


def find_role(sheet: Sheet, name: str) -> str:
    """The kind of input that a column is, or the reason to leave it out. The target has no say in this."""
    kind = infer_plain_kind(sheet, name)
    values = read_column([sheet], name, kind)
    if values.nunique(dropna=False) < 2 and not (kind == "category" and find_conflicting_spellings(sheet.text(name))):
        return CONSTANT
    present = values[values != ""] if kind == "category" else values.dropna()
    distinct = present.nunique()
    repeats = distinct <= max(20, len(present) / 2) and distinct < len(values)
    if kind == "category":
        return _infer_text_role(name, sheet.text(name).dropna().drop_duplicates(), repeats=repeats)
    if kind == "date" or (present % 1 != 0).any():
        return kind
    if repeats:
        return "category" if KEY_NAME.search(name) else kind  # Shop 17 is not between shops 16 and 18.
    counts_rows = distinct == len(values) and present.is_monotonic_increasing and present.diff().median() == 1
    return ID if counts_rows or KEY_NAME.search(name) or ROW_NAME.search(name) else kind


def infer_plain_kind(sheet: Sheet, name: str) -> str:
    kind = sheet.kind(name)
    return {"text": "category", "empty": "number"}.get(kind, kind)


def _infer_text_role(name: str, distinct: pd.Series, *, repeats: bool) -> str:
    sample = distinct.iloc[:: len(distinct) // 1000 + 1].tolist()
    words = pd.Series([len(cell.split()) + len(re.findall(UNSPACED, cell)) // 4 for cell in sample])
    if repeats:
        return "text" if words.median() >= 4 and len(distinct) > 100 else "category"
    if words.median() < 2:
        return ID
    capitalised = sum(not any(word[0].islower() for word in cell.split()) for cell in sample) > 0.8 * len(sample)
    return NAMES if capitalised and "name" in name.casefold() and "product" not in name.casefold() else "text"


def find_id(sheet: Sheet, roles: dict[str, str], targets: list[str]) -> str | None:
    """The column that predictions carry, where that is plain: one named like an ID, or the only one that is unique."""
    names = [name for name in sheet.names if name not in targets and not OUTPUT_NAME.fullmatch(name)]
    named = [name for name in names if KEY_NAME.search(name) and roles.get(name, ID) == ID]
    keys = [name for name in names if roles.get(name) == ID and "Unnamed" not in name]
    unique = [name for name in keys if sheet.text(name).nunique() >= UNIQUE_SHARE * len(sheet)]
    if named:
        return max(named, key=lambda name: sheet.text(name).nunique())
    return unique[0] if len(unique) == 1 else None
