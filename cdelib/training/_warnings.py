"""Signs that training went wrong without failing. They read training pairs only."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib.methods import Method

_REMEDY = "Lower lr or the weights of the extra losses, or train for longer."


def collapse_warnings(embeddings: Tensor, logits: Tensor, history: Sequence[Mapping[str, float]]) -> list[str]:
    found = []
    if all(epoch.get("anchors") == 0 for epoch in history):
        found.append("No batch held one action twice, so the contrastive loss did nothing. Raise batch_size.")
    lengths = torch.linalg.vector_norm(embeddings, dim=1)
    if lengths.median() < 1e-4:
        found.append(f"The embeddings collapsed to zero. {_REMEDY}")
    elif torch.linalg.vector_norm(F.normalize(embeddings, dim=1).mean(dim=0)) > 0.995:
        found.append(f"The embeddings collapsed: nearly all point the same way. {_REMEDY}")
    elif len(logits.argmax(dim=1).unique()) == 1:
        found.append(f"The model collapsed: it gives one answer for every training pair. {_REMEDY}")
    return found


def optimizer_warnings(method: Method) -> list[str]:
    """A layer that a subclass adds after the optimiser was made would otherwise stay random in silence."""
    trained = {
        id(p) for optimizer in method._optimizers().values() for g in optimizer.param_groups for p in g["params"]
    }
    left = [name for name, p in method.named_parameters() if p.grad is not None and id(p) not in trained]
    advice = "End __init__ with self.optimizer = self.make_optimizer()."
    return (
        [f"{left[0]} gets gradients but is in no optimiser, so it was not trained. {advice}"]
        if trained and left
        else []
    )
