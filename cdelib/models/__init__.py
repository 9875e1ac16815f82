"""The two delta models in `delta.py`, with backbones and the baselines' heads."""

from cdelib.lazy import offer

_HOMES = dict.fromkeys(("GlobalDeltaModel", "PatchDeltaModel"), "cdelib.models.delta")
__getattr__, __dir__, __all__ = offer(_HOMES)
