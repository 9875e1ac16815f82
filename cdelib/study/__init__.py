"""What the notebooks need: stored results, measures and claims. Use `cdelib.Study`."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__: list[str] = []
