"""The file reader that tables and series share."""

from kindling.core.file_format import Format
from kindling.data.sheet.layout import normalize_name
from kindling.data.sheet.sheet import Sheet

__all__ = ["Format", "Sheet", "normalize_name"]
