"""The two delta models in `delta.py`, with backbones and the baselines' heads."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["GlobalDeltaModel", "PatchDeltaModel"]
