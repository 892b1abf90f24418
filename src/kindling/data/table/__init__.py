"""Tables: one sample per row."""

from kindling.data.table.encoder import TableEncoder
from kindling.data.table.source import Table

__all__ = ["Table", "TableEncoder"]
