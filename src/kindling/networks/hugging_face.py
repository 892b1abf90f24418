"""Import transformers, load its files, and build its models from plain data."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kindling.core.errors import UserError
from kindling.networks.hub import announce_download


def import_transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise UserError('A pretrained text model needs another package: pip install "transformers>=5"') from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def explain_loading_errors(key: str, name: str) -> Iterator[None]:
    """`name` is the value of the config key `key`: a repository on the hub, or a directory."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load {key}={name}: {str(error).strip().splitlines()[0]}") from error


def announce_model_download(name: str) -> None:
    if not Path(name).is_dir():
        announce_download(name)


def serialize_config(config: Any) -> dict[str, Any]:
    return json.loads(config.to_json_string(use_diff=False))


def restore_config(values: dict[str, Any]) -> Any:
    """The values may come from an untrusted checkpoint, so keys that can name code to download are dropped."""
    values = {key: value for key, value in values.items() if "implementation" not in key and key != "auto_map"}
    return import_transformers().AutoConfig.for_model(**values)
