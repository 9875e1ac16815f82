"""A built-in world of rendered rooms, in which one action changes one object between two frames."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["render"]
