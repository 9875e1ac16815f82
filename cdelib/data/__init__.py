"""Tables, pictures, splits and data sets. `dataset.py` and `splits.py` serve your own training loop."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["PairDataset", "Parts", "split"]
