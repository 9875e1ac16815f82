"""Causal Delta Embeddings: name the action between a before and an after image.

The public names are those in the `__all__` of this package and of `data`, `losses`, `methods`, `models` and `world`.
Each is imported on first use, because torch takes seconds and most commands do not need it.
"""

import lazy_loader

import cdelib._util.edits  # noqa: F401  # notes what the code is now, before any of it can be edited

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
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
    "ask",
    "check",
    "data",
    "load",
    "load_images",
    "load_pairs",
    "losses",
    "methods",
    "models",
    "report",
    "sweep",
    "train",
    "world",
]
