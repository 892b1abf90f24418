"""A table's text as token ids, for a network that declares `takes_tokens`. The checkpoint holds the tokenizer."""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
lazy from tokenizers import Tokenizer

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.instantiate import locate
from kindling.core.plugin import Baseline
from kindling.core.sampling import BatchSampler
from kindling.data import baselines
from kindling.data.sheet import Sheet
from kindling.data.table.data import TableData
from kindling.data.table.encoder import TableEncoder
from kindling.data.table.ngram_baseline import create_ngram_baseline
from kindling.networks import hugging_face
from kindling.networks.scaling import Unscaled

CHUNK_SIZE = 5000  # texts whose encodings are in memory at once
TOKENIZER_FILES = ("tokenizer", "tokenizer_config")

TokenizerState = dict[str, Any]  # name, size, max_tokens, separator, and the text of each of TOKENIZER_FILES


@dataclass(kw_only=True)
class TokenData(TableData):
    """`inputs` are int32 [rows, tokens], padded on the right with -1."""

    def create_loader(self, sampler: BatchSampler) -> Iterable:
        if not self.has_cached_features:
            sampler.sample_lengths = (self.inputs[:] >= 0).sum(dim=1).cpu().numpy()
        return super().create_loader(sampler)

    def count_multiplications(self, weight_count: int, batch_size: int | None) -> float:
        mean_length = 1 if self.has_cached_features else int((self.inputs[:] >= 0).sum()) / len(self)
        return mean_length * super().count_multiplications(weight_count, batch_size)


@dataclass(kw_only=True)
class TokenEncoder(TableEncoder):
    """All `columns` are text. They are joined into one sequence."""

    tokenizer: TokenizerState

    caches_features: ClassVar[bool] = True

    def create_scaler(self) -> Any:
        return Unscaled([self.tokenizer["size"]])

    def create_baselines(self, data: Data, metric: str) -> dict[str, Baseline]:
        assert isinstance(data, TableData)
        linear = create_ngram_baseline(data, self.columns, metric)
        return baselines.create_constant_baselines(data, metric) | {"linear": linear}

    def encode(self, sheets: list[Sheet], targets: np.ndarray, *, match_inputs: bool = False) -> TokenData:
        data = super().encode(sheets, targets, match_inputs=match_inputs)
        texts = [self.tokenizer["separator"].join(cells) for cells in zip(*data.texts.values(), strict=True)]
        tokens, truncated_count = tokenize_texts(texts, self.tokenizer)
        notes = [f"Texts that are cut to their first {tokens.shape[1]} tokens (data.max_tokens): {truncated_count:,}."]
        data.inputs, data.notes = torch.from_numpy(tokens), notes if truncated_count else []
        return TokenData(**vars(data))

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "text",
            "type": "int64",
            "shape": ["batch", self.tokenizer["max_tokens"]],
            "columns": [column["name"] for column in self.columns],
            "separator": self.tokenizer["separator"],
            "rule": "Join the trimmed cells of columns with separator, tokenize with truncation, and pad with -1.",
            **{key: json.loads(self.tokenizer[key]) for key in TOKENIZER_FILES},
        }


def get_tokenizer_name(model_config: dict[str, Any]) -> str | None:
    """The value of `data.tokenizer=auto`."""
    return model_config.get("name") if takes_tokens(model_config) else None


def takes_tokens(model_config: dict[str, Any]) -> bool:
    return getattr(locate(model_config["_target_"]), "takes_tokens", False)


def validate_tokenizer(name: str | None, config: dict[str, Any]) -> None:
    """Token ids are meaningless to a network with another vocabulary."""
    model_config = config["model"]
    if bool(name) != takes_tokens(model_config) or (name and model_config.get("name", name) != name):
        raise UserError(f"data.tokenizer={name} is not that of this model. Set data.tokenizer=auto.")
    if name and any(entry.get("model.name", name) != name for entry in config["ensemble"]):
        raise UserError("All members read the same tokens, so ensemble cannot vary model.name. Train one run per name.")


def download_tokenizer(name: str, max_tokens: int) -> TokenizerState:
    transformers = hugging_face.import_transformers()
    with hugging_face.explain_loading_errors("model.name", name):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, padding_side="right")
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"model.name={name} has no tokenizer.json. Try sentence-transformers/all-MiniLM-L6-v2.")
    limits = [max_tokens, tokenizer.model_max_length, getattr(config, "max_position_embeddings", max_tokens)]
    tokenizer.model_max_length = min(limits)
    with tempfile.TemporaryDirectory() as directory:
        tokenizer.save_pretrained(directory)
        files = {key: Path(directory, f"{key}.json").read_text(encoding="utf-8") for key in TOKENIZER_FILES}
    separator = f" {tokenizer.sep_token} " if tokenizer.sep_token else "\n"
    return {"name": name, "size": len(tokenizer), "max_tokens": min(limits), "separator": separator} | files


def tokenize_texts(texts: list[str], state: TokenizerState) -> tuple[np.ndarray, int]:
    """The token ids [texts, tokens], and the number of texts that were truncated."""
    tokenizer = Tokenizer.from_str(state["tokenizer"])
    tokenizer.no_padding()
    tokenizer.enable_truncation(state["max_tokens"])
    tokens = np.full((len(texts), state["max_tokens"]), -1, dtype=np.int32)
    truncated_count = 0
    for start in range(0, len(texts), CHUNK_SIZE):
        for index, encoding in enumerate(tokenizer.encode_batch_fast(texts[start : start + CHUNK_SIZE]), start):
            ids = encoding.ids or [0]  # A tokenizer without special tokens gives none for a blank cell.
            tokens[index, : len(ids)] = ids
            truncated_count += bool(encoding.overflowing)
    return np.ascontiguousarray(tokens[:, (tokens >= 0).any(axis=0)]), truncated_count
