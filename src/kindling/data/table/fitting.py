"""Fit the columns of a table that are inputs, on its training rows."""

from typing import TYPE_CHECKING

from kindling.core.errors import UserError
from kindling.core.split import Indices
from kindling.data.table import roles, sentences
from kindling.data.table.columns import Column, add_levels, fit_column, list_slots, read_column
from kindling.data.table.text import fit_words

if TYPE_CHECKING:
    from kindling.data.table.source import Table

MAX_LEVELS = 100_000  # of one category; rarer ones count as unseen
MAX_WORD_WEIGHTS = 1_000_000  # words times outputs, in the linear start of one text column
MAX_LEVEL_WEIGHTS = 5_000_000  # levels times outputs, for `linear_start=auto`


def fit_columns(table: Table, train: Indices) -> list[Column]:
    """Also adds to the table's notes which columns are inputs."""
    table.notes += roles.describe_roles(table.roles)
    if table.inherited:
        return [_extend_column(table, column, train) for column in table.inherited.columns]
    if table.tokenizer_name:
        filled = table.sheets[0].find_filled
        return [{"name": name, "kind": "text", "blanks": not filled(name)[train].all()} for name in table.kinds]
    if table.text_model and "text" not in table.kinds.values():
        raise UserError("data.text_model needs a column of text, and none was found. Name one in data.text.")
    max_levels = MAX_LEVELS if table.target_names else table.one_hot  # Clustering learns no embedding.
    columns = [fit_column(table.sheets[0], name, kind, train, max_levels) for name, kind in table.kinds.items()]
    if not table.text_model:
        return columns
    backbone = sentences.download_backbone(table.text_model, read_pooling=table.rules_version > 2)
    table.notes.append(f"Text is also read by {table.text_model}, which stays frozen.")
    return [column | {"backbone": backbone} if column["kind"] == "text" else column for column in columns]


def _extend_column(table: Table, column: Column, train: Indices) -> Column:
    if column["kind"] != "category" or table.rules_version < 3:
        return column
    extended = add_levels(table.sheets[0], column, train, MAX_LEVELS)
    if count := len(extended["levels"]) - len(column["levels"]):
        table.notes.append(f"Levels of {column['name']} that are new to the init_from model: {count:,}.")
    return extended


def resolve_linear_start(table: Table, columns: list[Column]) -> bool:
    if table.is_pretraining or table.tokenizer_name:
        return False
    if table.inherited and table.inherited.target.name:  # It is what learns the effects of added levels at once.
        return table.inherited.linear_start or any(column.get("added_levels") for column in columns)
    if table.linear_start != "auto":
        return table.linear_start
    return sum(count for *_, count in list_slots(columns)[1]) * table.answers.output_count <= MAX_LEVEL_WEIGHTS


def add_words(table: Table, column: Column, train: Indices) -> Column:
    """A text column with the vocabulary of the linear start."""
    if column["kind"] != "text":
        return column
    cells = read_column(table.sheets[:1], column["name"], "text").iloc[train]
    return column | fit_words(cells, column, MAX_WORD_WEIGHTS // max(table.answers.output_count, 10))
