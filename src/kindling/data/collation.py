"""Collate a Dataset's items as torch does, and Hugging Face-style dicts as their tokenizer would pad them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from kindling.core.errors import UserError
from kindling.core.item_hashes import TARGET_KEYS


def collate_items(items: list[Any]) -> Any:
    if not isinstance(items[0], Mapping):
        return default_collate(items)
    columns = {key: [item[key] for item in items] for key in items[0]}
    if "input_ids" in columns:
        columns.setdefault("attention_mask", [[1] * len(tokens) for tokens in columns["input_ids"]])
    return {key: _collate_column(key, values, is_tokenized="input_ids" in columns) for key, values in columns.items()}


def _collate_column(key: str, values: list[Any], *, is_tokenized: bool) -> Tensor | list[Any]:
    """Unlike torch, this takes a list of numbers for one tensor, and a Python float for a float32."""
    try:
        tensors = [torch.as_tensor(value) for value in values]
    except TypeError, ValueError, RuntimeError:  # such as the raw text
        return values
    if len({tensor.shape for tensor in tensors}) == 1:
        return torch.stack(tensors)
    if not is_tokenized or key in TARGET_KEYS:
        raise UserError(f"The items' {key!r} differ in shape. Pad them, or set loader.collate_fn.")
    return pad_sequence(tensors, batch_first=True)
