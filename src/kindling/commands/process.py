"""How a command sets up its own process. `kindling.train` does none of this."""

import importlib
import logging
import sys
from pathlib import Path
from types import ModuleType

from kindling.core import workarounds


def load_command(name: str) -> ModuleType:
    """Set the process up, and import the command's module."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))  # A config may name the user's own modules.
    _configure_logging()
    workarounds.keep_freed_memory()
    module_name, uses_lightning = f"{__package__}.{name}", name in ("train", "tune")
    if module_name not in sys.modules:
        with workarounds.freeze_new_objects():
            if uses_lightning:
                workarounds.import_lightning()
            importlib.import_module(module_name)
        workarounds.skip_library_teardown()
    if uses_lightning:
        workarounds.accept_pytorch_lightning()
    return sys.modules[module_name]


def _configure_logging() -> None:
    """The level is INFO for the user's code, and WARNING for installed libraries."""
    handler = logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or "site-packages" not in record.pathname)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s", handlers=[handler])
