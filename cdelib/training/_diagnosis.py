"""Signs that training went wrong without failing. They read training pairs only."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_REMEDY = "Lower lr or the weights of the extra losses, or train for longer."


def doubts_about(options: Any) -> list[str]:
    """What is known in advance to end in a collapse."""
    reductions = [getattr(options, f"{term}_reduction", None) for term in ("contrast", "sparsity")]
    if reductions == ["mean", "sum"] and options.alpha_sparsity * options.embedding_dim > 8 * options.alpha_contrast:
        return [
            "A summed L1 overwhelms a mean contrastive loss, and the embeddings are likely to collapse. "
            "Use the same reduction for both."
        ]
    return []


def diagnose(embeddings: Tensor, logits: Tensor, history: Sequence[Mapping[str, float]]) -> list[str]:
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
