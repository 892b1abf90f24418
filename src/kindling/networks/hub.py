"""Announces a download from the Hugging Face hub. Retries, timeouts and the cache are left to the hub's client."""

import sys

lazy import huggingface_hub as hub

WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def announce_download(repository: str, filename: str | None = None) -> None:
    """Print a line unless the cache has `filename` or one of WEIGHT_FILES. This makes no request."""
    names = filter(None, [filename, *WEIGHT_FILES])
    is_cached = any(isinstance(hub.try_to_load_from_cache(repository, name), str) for name in names)
    if not is_cached and not hub.is_offline_mode():
        print(f"Downloading {repository} from the Hugging Face hub. It is kept for later runs.", file=sys.stderr)
