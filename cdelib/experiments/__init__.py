"""Training, loading and sweeping runs; a run's identity and folder. Use the names in `cdelib.__all__`."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__: list[str] = []
