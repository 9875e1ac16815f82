"""Causal Delta Embeddings: name the action between a before and an after image.

The public names are those in `__all__` here, in `cdelib.losses` and in `cdelib.world`. Whatever starts with an
underscore may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

from cdelib._errors import CdelibError, CdelibWarning
from cdelib._version import __version__

if TYPE_CHECKING:
    from cdelib import losses, world
    from cdelib.analysis._report import Report, report
    from cdelib.anticausal._images import Images
    from cdelib.anticausal._load import load_images
    from cdelib.anticausal._run import ImageRun
    from cdelib.data._load import load_pairs
    from cdelib.data._pairs import Pairs
    from cdelib.experiments._inspect import check
    from cdelib.experiments._open import load
    from cdelib.experiments._run import Run
    from cdelib.experiments._sweep import sweep
    from cdelib.experiments._train import train
    from cdelib.methods._base import Method
    from cdelib.methods._options import Options
    from cdelib.study._study import Study

__all__ = [
    "CdelibError",
    "CdelibWarning",
    "ImageRun",
    "Images",
    "Method",
    "Options",
    "Pairs",
    "Report",
    "Run",
    "Study",
    "__version__",
    "check",
    "load",
    "load_images",
    "load_pairs",
    "losses",
    "report",
    "sweep",
    "train",
    "world",
]

# Imported on first use, because torch takes seconds and most commands do not need it.
_HOMES = {
    "ImageRun": "anticausal._run",
    "Images": "anticausal._images",
    "Method": "methods._base",
    "Options": "methods._options",
    "Pairs": "data._pairs",
    "Report": "analysis._report",
    "Run": "experiments._run",
    "Study": "study._study",
    "check": "experiments._inspect",
    "load": "experiments._open",
    "load_images": "anticausal._load",
    "load_pairs": "data._load",
    "report": "analysis._report",
    "sweep": "experiments._sweep",
    "train": "experiments._train",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"cdelib.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"cdelib.{name}")
    raise AttributeError(f"module 'cdelib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
