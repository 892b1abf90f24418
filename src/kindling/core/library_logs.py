"""Keep the libraries' banners and performance tips out of a run's output. Any other warning is shown."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

LOG_LEVELS = {
    "lightning": logging.WARNING,
    "lightning.pytorch": logging.WARNING,
    "lightning.fabric": logging.WARNING,
    "lightning.pytorch.callbacks": logging.INFO,  # Callbacks and profilers log only on request.
    "lightning.pytorch.profilers": logging.INFO,
    "lightning.pytorch.loggers.mlflow": logging.ERROR,  # It warns when it creates an experiment.
    "timm": logging.WARNING,
    "torch.distributed": logging.ERROR,
    "torch.onnx": logging.ERROR,
    "onnxscript": logging.ERROR,
    "onnx_ir": logging.ERROR,
    "optuna": logging.ERROR,
    "matplotlib": logging.ERROR,
    "huggingface_hub": logging.ERROR,
}
# Regular expressions for the start of a message. None of these affects a result.
HARMLESS_WARNINGS = (
    r"The '\w+' does not have many workers",
    r"Consider setting `persistent_workers=True`",
    r"[GT]PU available but not used",
    r"The `srun` command is available on your system",
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"Checkpoint directory .* exists and is not empty",
    r"Experiment logs directory .* exists and is not empty",
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
    r"Glyph \d+ .* missing from font",
    r"constrained_layout not applied",
)
# These concern the shipped tasks and baselines. About a LightningModule of the user's, they are shown.
BUILT_IN_WARNINGS = (
    r"You defined a `validation_step` but have no `val_dataloader`",
    r"Total length of `\w+` across ranks is zero",
    r"It is recommended to use `self.log\('(validation|train|probe)/",
    r"ReduceLROnPlateau conditioned on metric validation/loss which is not available",  # in a refit
    r"You requested to overfit but enabled",
    r"Couldn't infer the batch indices fetched from your dataloader: `range`",
    r"predict returned None if it was on purpose",
    r"lbfgs failed to converge",
)


@contextmanager
def ignore_warnings(messages: Sequence[str]) -> Iterator[None]:
    with warnings.catch_warnings():
        for message in messages:
            warnings.filterwarnings("ignore", message)
        yield


@contextmanager
def suppress_library_logs() -> Iterator[None]:
    """Enter this after importing the libraries, as they set their own levels on import."""
    previous_levels = {name: logging.getLogger(name).level for name in LOG_LEVELS}
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        for name, level in LOG_LEVELS.items():
            logging.getLogger(name).setLevel(level)
        with ignore_warnings(HARMLESS_WARNINGS):
            yield
    finally:
        for name, level in previous_levels.items():
            logging.getLogger(name).setLevel(level)
