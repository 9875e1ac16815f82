"""The loss of Causal Delta Embeddings. Equation numbers are the paper's. B is the batch, and D the embedding's size."""

import warnings
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib.messages import CdelibError, CdelibWarning

__all__ = ["cde_loss", "cde_loss_terms", "sparsity", "supervised_contrastive"]

Reduction = Literal["mean", "sum"]


def cde_loss(
    logits: Tensor,
    delta: Tensor,
    action: Tensor,
    alpha_contrast: float = 2.0,
    alpha_sparsity: float = 1.0,
    temperature: float = 0.07,
    contrast_reduction: Reduction = "mean",
    sparsity_reduction: Reduction = "mean",
) -> Tensor:
    """The whole loss, a scalar, from `logits` [B, actions], `delta` [B, D] and the true `action` [B]."""
    settings = (alpha_contrast, alpha_sparsity, temperature, contrast_reduction, sparsity_reduction)
    return cde_loss_terms(logits, delta, action, *settings)["loss"]


def cde_loss_terms(
    logits: Tensor,
    delta: Tensor,
    action: Tensor,
    alpha_contrast: float = 2.0,
    alpha_sparsity: float = 1.0,
    temperature: float = 0.07,
    contrast_reduction: Reduction = "mean",
    sparsity_reduction: Reduction = "mean",
) -> dict[str, Tensor]:
    """`cde_loss` as "loss", beside its three terms before they are weighted."""
    entropy = F.cross_entropy(logits, action)
    contrast = supervised_contrastive(delta, action, temperature, contrast_reduction, warn=False)
    l1 = sparsity(delta, sparsity_reduction)
    loss = entropy + alpha_contrast * contrast + alpha_sparsity * l1  # Eq. 6
    return {"loss": loss, "cross_entropy": entropy, "contrast": contrast, "sparsity": l1}


def supervised_contrastive(
    delta: Tensor, labels: Tensor, temperature: float = 0.07, reduction: Reduction = "mean", *, warn: bool = True
) -> Tensor:
    """Pull deltas [B, D] of one action together and push the others away, by cosine similarity (Eq. 4).

    "sum" adds up the anchors, as the paper prints it, and "mean" averages them. An anchor whose label occurs
    only once is left out. If that leaves none, the loss is zero, and `warn` says so, which makes a GPU wait.
    """
    labels = torch.as_tensor(labels, device=delta.device)  # [B]
    _check(delta, reduction, labels, temperature)
    with torch.autocast(delta.device.type, enabled=False):
        unit = _directions(delta)
        itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
        similarity = (unit @ unit.T / temperature).masked_fill(itself, torch.finfo(unit.dtype).min)  # [B, B]
        positive = (labels[:, None] == labels[None, :]) & ~itself  # [B, B]: row i marks P(i)
        per_anchor = torch.where(positive, -similarity.log_softmax(dim=1), 0).sum(dim=1)  # [B]
        total = (per_anchor / positive.sum(dim=1).clamp(min=1)).sum()
    anchors = positive.any(dim=1).sum()
    if warn and anchors == 0:
        text = "No label occurs twice in this batch, so the contrastive loss is zero. Use a larger batch."
        warnings.warn(text, CdelibWarning, stacklevel=2)
    return total / anchors.clamp(min=1) if reduction == "mean" else total


def sparsity(delta: Tensor, reduction: Reduction = "mean") -> Tensor:
    """The L1 penalty on deltas [B, D] (Eq. 5), averaged over the batch. `reduction` acts on D; the paper sums."""
    _check(delta, reduction)
    size = _at_least_fp32(delta).abs()
    return size.mean() if reduction == "mean" else size.sum(dim=1).mean()


def count_anchors(label: Tensor) -> Tensor:
    """How many samples of a batch share their label with another, and so count in the contrastive loss."""
    return ((label[:, None] == label).sum(dim=1) > 1).sum()


def _directions(delta: Tensor) -> Tensor:
    """Unit vectors. The gradient grows as 1 / length and must fit the input's type, so very short ones become zero."""
    shortest = 1e-3 if delta.dtype == torch.float16 else 1e-12
    delta = _at_least_fp32(delta)
    length = torch.linalg.vector_norm(delta, dim=1, keepdim=True)
    return torch.where(length < shortest, 0, delta / length.clamp(min=shortest))


def _at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _check(delta: Tensor, reduction: str, labels: Tensor | None = None, temperature: float = 1) -> None:
    if delta.ndim != 2:
        raise CdelibError(f"delta must have shape [batch, dimensions], not {list(delta.shape)}.")
    if reduction not in ("mean", "sum"):
        raise CdelibError(f"reduction must be 'mean' or 'sum', not {reduction!r}.")
    if labels is not None and labels.shape != delta.shape[:1]:
        raise CdelibError(f"labels must have shape [{len(delta)}], one for each delta, not {list(labels.shape)}.")
    if not temperature > 0:
        raise CdelibError(f"temperature must be above 0, not {temperature}.")
