"""One small class for each method. `cde.py` has the paper's."""

from cdelib.lazy import offer

_HOMES = {
    **dict.fromkeys(("Batch", "Method", "Setup", "TrainContext"), "cdelib.methods.base"),
    **dict.fromkeys(("CDE", "PatchCDE"), "cdelib.methods.cde"),
    **dict.fromkeys(("ERM", "ImageBatch", "ImageMethod", "Outputs"), "cdelib.acia.erm"),
}
__getattr__, __dir__, __all__ = offer(_HOMES)
