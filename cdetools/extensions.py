"""Finding the extensions by name. Nothing imports one directly, so each can be deleted without touching the rest."""

import importlib
from importlib.util import find_spec
from types import ModuleType

from cdelib.messages import CdelibError

PRESENT = [
    name for name in ("plus", "words", "labelling", "export") if getattr(find_spec(f"cdetools.{name}"), "origin", None)
]


def extension(module: str) -> ModuleType:
    """A module such as `plus.timeline`."""
    if (name := module.partition(".")[0]) not in PRESENT:
        raise CdelibError(f"This needs the folder cdetools/{name}, which is missing. Install cdelib again.")
    return importlib.import_module(f"cdetools.{module}")
