"""What differs between pairs and single images: batches, metrics and prediction columns. Private."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__: list[str] = []
