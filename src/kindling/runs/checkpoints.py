"""Checkpoint files: written atomically, and read as data that cannot run untrusted code."""

import io
import pickle
import re
import tempfile
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
lazy import safetensors.torch

from kindling.core.errors import UserError
from kindling.core.files import replace_atomically
from kindling.core.instantiate import PACKAGE, is_within, locate
from kindling.runs.migration import EXAMPLE_WEIGHTS, FORMAT, upgrade_checkpoint
from kindling.runs.trust import (
    disable_targets,
    format_trust_option,
    get_qualified_name,
    guard_checkpoint,
    list_required_trust,
)

STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")  # where training scripts store the weights
# Value types that the state of trusted code may contain, by their names in a pickle.
STATE_TYPES = (
    "numpy.ndarray",
    "numpy.dtype",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "argparse.Namespace",
    "datetime.date",
    "datetime.datetime",
    "datetime.timedelta",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
)
# torch's restricted unpickler cannot fill these subclasses of dict, so they are read as an OrderedDict.
DICT_TYPES = (
    "collections.defaultdict",
    "lightning.fabric.utilities.data.AttributeDict",
    "lightning_fabric.utilities.data.AttributeDict",
)


class Placeholder:
    """Replaces a pickled object whose class is not trusted. Each subclass is named after such a class."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def get_model_path(path: str | Path) -> Path:
    """A run's directory stands for the model.ckpt in it."""
    path = Path(path).expanduser()
    return path / "model.ckpt" if path.is_dir() else path


def get_weights_path(path: str | Path) -> Path:
    """A directory without a model.ckpt, such as an export, stands for its model.safetensors."""
    path = get_model_path(path)
    exported = path.with_name("model.safetensors")
    return exported if path.name == "model.ckpt" and not path.exists() and exported.exists() else path


def is_kindling_checkpoint(path: Path) -> bool:
    content = _load_content(path, trust=())
    return isinstance(content, dict) and isinstance(content.get("format"), int)


def write_checkpoint(content: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # Writing to a file itself, torch.save would hide a full disk behind an obscure error.
    _save_content({"format": FORMAT, "package": PACKAGE, **content}, buffer)
    with replace_atomically(path) as partial, buffer.getbuffer() as view:
        partial.write_bytes(view)


def _save_content(content: dict[str, Any], file: Path | io.BytesIO) -> None:
    try:
        torch.save(content, file)
    except (pickle.PicklingError, TypeError) as error:
        raise UserError(f"A state_dict or on_save_checkpoint stores a value that cannot be saved: {error}") from error


def read_checkpoint(path: Path, *, having: str, trust: Sequence[str] = ()) -> dict[str, Any]:
    """`having` is a key that tells this kind of checkpoint from others. It may hold objects of trusted packages."""
    content = _load_content(path, trust)
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UserError(f"{path} is no Kindling checkpoint.")
    if content["format"] > FORMAT:
        raise UserError(
            f"{path} has format {content['format']}, and this version reads up to {FORMAT}. Upgrade Kindling."
        )
    if content["format"] == 1 and content.keys() & EXAMPLE_WEIGHTS:
        raise UserError(f"An example of version 0.1 wrote {path}. Convert it: python -m examples.upgrade OLD NEW.ckpt")
    if having not in content:
        raise UserError(
            f"{path} is the wrong kind of checkpoint: model.ckpt predicts, and last.ckpt is for resume=RUN."
        )
    if isinstance(arguments := content.get("hyper_parameters"), dict):  # Objects there serve `load_from_checkpoint`.
        content["hyper_parameters"] = _drop_placeholders(arguments)
    if names := _find_placeholders(content):
        packages = [name.partition(".")[0] for name in names if name not in STATE_TYPES]
        packages += [*trust, *list_required_trust(content.get("module"))]
        advice = f" If you trust the file, add {format_trust_option(packages)}." if packages else ""
        raise UserError(f"{path} holds a {names[0]}, which is no plain data. Nothing in it was run.{advice}")
    try:
        for section in content.keys() & {"encoder", "network"}:
            _rename_package(content[section], content.get("package"))
        return guard_checkpoint(upgrade_checkpoint(content, trust), trust, is_model=having == "config")
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error!r}.") from error


def read_weights(path: Path, *, trust: Sequence[str] = ()) -> dict[str, Any]:
    """Read a Lightning checkpoint, a state dict or a safetensors file. Entries with untrusted objects are omitted."""
    content = _load_content(path, trust)
    if isinstance(content, dict) and content and all(isinstance(value, torch.Tensor) for value in content.values()):
        content = {"state_dict": content}
    keys = [key for key in STATE_DICT_KEYS if isinstance(content, dict) and isinstance(content.get(key), dict)]
    if not keys or not all(isinstance(name, str) for name in content[keys[0]]):
        raise UserError(
            f"{path} has no state_dict. Expected a safetensors file, a LightningModule's checkpoint, or the result of "
            "torch.save(network.state_dict(), ...). Nothing in it was run."
        )
    content["state_dict"] = content.pop(keys[0])
    if names := _find_placeholders(content["state_dict"]):
        option = format_trust_option([*trust, *(name.partition(".")[0] for name in names)])
        raise UserError(f"{path} holds a {names[0]}. Nothing in it was run. If you trust the file, add {option}.")
    return disable_targets(_drop_placeholders(content))


def validate_loadable(content: dict[str, Any]) -> None:
    """Raise a UserError if no `trust` could make this content loadable. Weights are not checked."""
    state = {key: value for key, value in content.items() if key != "state_dict"}
    with tempfile.TemporaryDirectory() as directory:
        _save_content(state, path := Path(directory) / "model.ckpt")
        try:
            _load_content(path, trust=())
        except UserError as error:
            cause = re.search(r"but got <class '([\w.]+)'>|GLOBAL (\S+)", str(error.__cause__))
            raise UserError(
                f"A state_dict or on_save_checkpoint stores a {cause[1] or cause[2] if cause else 'value'}, which "
                "torch.load(weights_only=True) cannot read. Store tensors, arrays, lists, dicts or numbers instead."
            ) from error


def _load_content(path: Path, trust: Sequence[str]) -> Any:
    if not path.is_file():
        raise UserError(f"There is no checkpoint file {path}. A finished run has its model in RUN/model.ckpt.")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        allowed: list[Any] = [(_resolve_global(name, trust), name) for name in names]
        allowed += [getattr(np.dtypes, name) for name in np.dtypes.__all__] if trust else []
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file can raise almost anything.
        pickled = isinstance(error, pickle.UnpicklingError) and "GLOBAL " in str(error)
        found = f"holds a {str(error).partition('GLOBAL ')[2].split()[0]}, which is no plain data" if pickled else ""
        raise UserError(
            f"{path} {found or 'is damaged or is no Kindling checkpoint'}. Nothing in it was run."
        ) from error


def _resolve_global(name: str, trust: Sequence[str]) -> Any:
    if name in DICT_TYPES:
        return type("PlainDict", (), {"__new__": lambda *arguments: OrderedDict()})
    if trust and name in STATE_TYPES:
        return locate(name)
    if is_within(name, trust) and is_within(get_qualified_name(found := locate(name)), trust):
        return found
    return type(name, (Placeholder,), {"__module__": "builtins"})


def _drop_placeholders(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if not _find_placeholders(value)}


def _find_placeholders(value: Any) -> list[str]:
    """The pickled names of all placeholders in `value`, including those in the attributes of trusted objects."""
    names, pending, visited = [], [value], {}
    while pending:
        if isinstance(item := pending.pop(), str | int | float | torch.Tensor) or id(item) in visited:
            continue
        visited[id(item)] = item
        if issubclass(item_class := item if isinstance(item, type) else type(item), Placeholder):
            names.append(item_class.__name__)
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple | set):
            pending += item
        elif not isinstance(item, type):
            pending += getattr(item, "__dict__", {}).values()
    return sorted(set(names))


def _rename_package(spec: Any, old: str | None) -> None:
    """The package may have been renamed since."""
    if isinstance(spec, dict):
        package, _, rest = str(spec.get("_target_")).partition(".")
        if package == old:
            spec["_target_"] = f"{PACKAGE}.{rest}"
        for child in spec.values():
            _rename_package(child, old)
