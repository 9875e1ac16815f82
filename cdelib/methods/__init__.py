"""One small class for each method. `cde.py` has the paper's."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["CDE", "ERM", "Batch", "ImageBatch", "ImageMethod", "Method", "Outputs", "PatchCDE", "Setup", "TrainContext"]
