"""A pretrained sentence encoder as a frozen backbone. It is held as plain data, so a checkpoint predicts offline."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm
lazy import huggingface_hub as hub
lazy from huggingface_hub.errors import RemoteEntryNotFoundError
lazy from tokenizers import Tokenizer

from kindling.core.errors import UserError
from kindling.networks import hugging_face

MAX_TOKENS = 256
BATCH_SIZE = 64
POOLING_FLAGS = {  # of a sentence-transformers config, in the order in which it concatenates their outputs
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


def download_backbone(name: str, *, read_pooling: bool = True) -> dict[str, Any]:
    """The backbone with this name on the Hub or in this directory. Without `read_pooling`, it takes the mean."""
    transformers = hugging_face.import_transformers()
    with hugging_face.explain_loading_errors("data.text_model", name):
        hugging_face.announce_model_download(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
        pooling = _read_pooling_modes(name) if read_pooling else []
    if network.config.is_encoder_decoder:
        raise UserError(f"data.text_model={name} is no text encoder. Try sentence-transformers/all-MiniLM-L6-v2.")
    return {
        "name": name,
        "size": network.config.hidden_size * max(1, len(pooling)),
        "pooling": pooling,
        "config": network.config.to_json_string(use_diff=False),
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
        "weights": {
            key: value.half() if value.is_floating_point() else value for key, value in network.state_dict().items()
        },
    }


def _read_pooling_modes(name: str) -> list[str]:
    """What the model's sentence-transformers config names. A model without one takes the mean."""
    modules = _read_json(name, "modules.json") or []
    directory = next((module["path"] for module in modules if module["type"].endswith("Pooling")), "1_Pooling")
    config = _read_json(name, f"{directory}/config.json") or {}
    named = config.get("pooling_mode") or [mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)]
    modes = [named] if isinstance(named, str) else named or ["mean"]
    if unknown := set(modes) - set(POOLING_FLAGS.values()):
        raise ValueError(f"expected a pooling mode from {list(POOLING_FLAGS.values())}, got {min(unknown)!r}")
    return modes


def _read_json(name: str, filename: str) -> Any:
    """A file of the model, or None if it has no such file."""
    if Path(name).is_dir():
        path = Path(name, filename)
        return json.loads(path.read_text()) if path.is_file() else None
    cached = hub.try_to_load_from_cache(name, filename)
    if cached is not None and not isinstance(cached, str):  # The cache has recorded that the file does not exist.
        return None
    try:
        return json.loads(Path(cached or hub.hf_hub_download(name, filename)).read_text())
    except RemoteEntryNotFoundError:
        return None


def pool_tokens(hidden: Tensor, mask: Tensor, mode: str) -> Tensor:  # [batch, tokens, size] -> [batch, size]
    """`mask` is [batch, tokens], with the padding on the right."""
    if mode == "cls":
        return hidden[:, 0]
    if mode == "lasttoken":
        return hidden[torch.arange(len(hidden)), mask.sum(dim=1) - 1]
    if mode == "max":
        return hidden.masked_fill(mask[..., None] == 0, -1e9).amax(dim=1)
    weights = mask * mask.cumsum(dim=1) if mode == "weightedmean" else mask
    total = weights.sum(dim=1, keepdim=True).clamp(min=1)
    return (hidden * weights[..., None]).sum(dim=1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def embed_texts(texts: list[str], backbone: dict[str, Any]) -> np.ndarray:
    """Each text's pooled token embeddings, with length 1: [texts, size]."""
    network, tokenizer = _rebuild_backbone(backbone)
    lengths = [len(text) for text in texts]
    batches = torch.tensor(lengths).argsort(stable=True).split(BATCH_SIZE)  # Like lengths need little padding.
    embeddings = torch.empty(len(texts), backbone["size"])
    for batch in tqdm(batches, desc="Embedding text", leave=False, delay=2, disable=None):
        encoded = tokenizer.encode_batch([texts[row] for row in batch])
        tokens = torch.tensor([each.ids for each in encoded])  # [batch, tokens]
        mask = torch.tensor([each.attention_mask for each in encoded])
        with torch.no_grad():
            hidden = network(input_ids=tokens, attention_mask=mask).last_hidden_state  # [batch, tokens, size]
        if backbone.get("pooling"):
            pooled = torch.cat([pool_tokens(hidden, mask, mode) for mode in backbone["pooling"]], dim=1)
        else:  # Format 2 took the sum. The mean differs in its last digits, which would change a run's fingerprint.
            pooled = (hidden * mask[..., None]).sum(dim=1)
        embeddings[batch] = functional.normalize(pooled)
    return embeddings.numpy()


def _rebuild_backbone(backbone: dict[str, Any]) -> tuple[Any, Any]:
    transformers = hugging_face.import_transformers()
    config = hugging_face.restore_config(json.loads(backbone["config"]))
    with torch.random.fork_rng(devices=[]):
        network = transformers.AutoModel.from_config(config, trust_remote_code=False).float().eval()
    network.load_state_dict(backbone["weights"])
    tokenizer = Tokenizer.from_str(backbone["tokenizer"])
    tokenizer.enable_truncation(min(MAX_TOKENS, getattr(config, "max_position_embeddings", MAX_TOKENS)))
    tokenizer.enable_padding(pad_id=config.pad_token_id or 0)
    return network, tokenizer
