"""The loss terms of Causal Delta Embeddings. The third, cross-entropy, is PyTorch's own."""

import warnings
from typing import Literal

import torch
from torch import Tensor

from cdelib._util import CdelibError, CdelibWarning

__all__ = ["sparsity", "supervised_contrastive"]

_Reduction = Literal["mean", "sum"]


def supervised_contrastive(
    delta: Tensor, labels: Tensor, temperature: float = 0.07, reduction: _Reduction = "mean"
) -> Tensor:
    """Pull deltas of one action together and push the others away, by cosine similarity (Eq. 4).

    `delta` is [batch, dimensions] and `labels` is [batch]. "sum" adds up the anchors, as the paper prints it,
    and "mean" averages them. An anchor whose label occurs only once is left out of the sum and of the count;
    if that leaves none, the loss is zero and a warning says so. A zero delta is similar to nothing.
    """
    loss, anchors = _contrastive_and_anchors(delta, labels, temperature, reduction)
    if anchors == 0:
        warnings.warn(
            "No label occurs twice in this batch, so the contrastive loss is zero. Use a larger batch.",
            CdelibWarning,
            stacklevel=2,
        )
    return loss


def sparsity(delta: Tensor, reduction: _Reduction = "mean") -> Tensor:
    """The L1 penalty (Eq. 5), averaged over the batch. `reduction` acts on the dimensions; the paper sums."""
    _check(delta, reduction)
    size = _at_least_single(delta).abs()
    return size.mean() if reduction == "mean" else size.sum(dim=1).mean()


def _contrastive_and_anchors(
    delta: Tensor, labels: Tensor, temperature: float, reduction: _Reduction
) -> tuple[Tensor, Tensor]:
    """The loss and its number of anchors, without making the host wait for the device."""
    _check(delta, reduction)
    labels = torch.as_tensor(labels, device=delta.device)
    if labels.shape != delta.shape[:1]:
        raise CdelibError(f"labels must have shape [{len(delta)}], one for each delta, not {list(labels.shape)}.")
    if not temperature > 0:
        raise CdelibError(f"temperature must be above 0, not {temperature}.")

    with torch.autocast(delta.device.type, enabled=False):
        unit = _directions(delta)
        itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
        logits = (unit @ unit.T / temperature).masked_fill(itself, torch.finfo(unit.dtype).min)  # [B, B]
        positive = (labels[:, None] == labels[None, :]) & ~itself
        positives = positive.sum(dim=1)
        per_anchor = torch.where(positive, -logits.log_softmax(dim=1), 0).sum(dim=1) / positives.clamp(min=1)
    anchors = (positives > 0).sum()
    total = per_anchor.sum()
    return (total / anchors.clamp(min=1) if reduction == "mean" else total), anchors


def _directions(delta: Tensor) -> Tensor:
    # The gradient grows as 1 / length and must fit the input's type, so very short vectors count as zero.
    shortest = 1e-3 if delta.dtype == torch.float16 else 1e-12
    delta = _at_least_single(delta)
    length = torch.linalg.vector_norm(delta, dim=1, keepdim=True)
    return torch.where(length < shortest, 0, delta / length.clamp(min=shortest))


def _at_least_single(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _check(delta: Tensor, reduction: str) -> None:
    if delta.ndim != 2:
        raise CdelibError(f"delta must have shape [batch, dimensions], not {list(delta.shape)}.")
    if reduction not in ("mean", "sum"):
        raise CdelibError(f"reduction must be 'mean' or 'sum', not {reduction!r}.")
