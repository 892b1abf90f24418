"""Convert a model.ckpt of the speech, translation or reinforcement example of Kindling 0.1, for scripts/predict.py.

python -m examples.upgrade RUN/model.ckpt upgraded.ckpt [key=value ...]
"""

import argparse
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from kindling import UserError
from kindling.core import files
from kindling.core.config import compose_config
from kindling.core.instantiate import instantiate
from kindling.core.overrides import quote_text
from kindling.core.settings import Settings
from kindling.module_job import resolve_module_settings
from kindling.runs.module_model import ModuleModel

EXAMPLES = {  # by the key under which 0.1 stored the weights: the folder, the model and the data
    "speech": ("speech", "whisper", "clips"),
    "translation": ("translation", "t5", "sentences"),
    "policy": ("reinforcement", "reinforce", "episodes"),
}


def upgrade(old: Path, new: Path, overrides: Sequence[str] = ()) -> None:
    try:
        content = torch.load(old, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
        raise UserError(f"{old} is missing, damaged or no checkpoint.") from error
    files.validate_output_path(new, ".ckpt")
    key = next((key for key in EXAMPLES if key in content), None)
    if key is None:
        raise UserError(f"{old} is no model.ckpt of these examples in 0.1. Any other one opens as it is.")
    arguments = {"env": content["config"]["env"], **content["config"]["model"]} if key == "policy" else content["model"]
    stored = [
        f"model.{name}={quote_text(value) if isinstance(value, str) else value}" for name, value in arguments.items()
    ]

    folder, model, data = EXAMPLES[key]
    command = [f"--config-dir={Path(__file__).with_name(folder)}", f"model={model}", f"data={data}"]
    settings = resolve_module_settings(Settings.parse(compose_config("train", [*command, *stored, *overrides])))
    module = instantiate(settings.model, "model")
    if content[key].keys() != module.state_dict().keys():
        raise UserError(f"The weights in {old} are not those of the model that it names.")
    module.load_state_dict(content[key], strict=False)
    with files.claim_output(new):
        ModuleModel.save(module, settings.model, settings.config, new)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("overrides", nargs="*")
    given = parser.parse_args()
    try:
        upgrade(given.old, given.new, given.overrides)
    except UserError as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote {given.new}. Use it with scripts/predict.py and trust=examples.")
