"""What a user can say about how a file is written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from kindling.core.errors import UserError


@dataclass(frozen=True)
class Format:
    """How a file is written. None means: tell from the file, and ask where it is ambiguous."""

    header: bool | None = None  # True trusts a header that looks like data; False names the columns 1, 2, ...
    encoding: str = "utf-8"
    decimal: str | None = None  # "point" or "comma"
    day_first: bool | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()  # values that count as blank cells

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma"):
            raise UserError(f"data.decimal is {self.decimal!r}. Use data.decimal=point or data.decimal=comma.")
        for key in ("header", "day_first"):
            if getattr(self, key) not in (None, True, False):
                raise UserError(f"data.{key} is {getattr(self, key)!r}. Use data.{key}=true or data.{key}=false.")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError) as error:
            raise UserError(f"data.encoding={self.encoding} is no known encoding. Try utf-8 or cp1252.") from error
        values = () if self.missing is None else self.missing
        if isinstance(values, str) or not isinstance(values, Iterable):
            values = [values]
        words = ["null" if value is None else str(value).strip() for value in values]  # YAML reads null as None
        object.__setattr__(self, "missing", tuple(dict.fromkeys(words)))


def read_format(keys: dict[str, Any]) -> Format:
    """The keys of a data config that its source does not take itself."""
    if unknown := keys.keys() - {field.name for field in fields(Format)}:
        raise UserError(f"This data has no use for data.{min(unknown)}. Leave it out.")
    return Format(**keys)
