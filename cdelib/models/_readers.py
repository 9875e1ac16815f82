"""Readers that are solved in closed form, and the weights with which several readers' scores are added."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MOST_SOLVED = 4000  # samples; the solution needs a square matrix of that side


class RidgeReader(nn.Module):
    """Ridge regression from features, scaled to unit length on average, to each answer's score."""

    weights: Tensor
    bias: Tensor

    def __init__(self, width: int, answers: int, ridge: float) -> None:
        super().__init__()
        self.ridge = ridge
        self.register_buffer("weights", torch.zeros(width, answers))
        self.register_buffer("bias", torch.zeros(answers))

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weights + self.bias

    def fit(self, features: Tensor, targets: Tensor, fold: Tensor, *, centred: bool = True) -> Tensor:
        """Fit to all samples, and return each one's scores from a fit without its `fold`. Fold -1 is never left out."""
        features, targets, fold = features.cpu(), targets.cpu(), fold.cpu()
        solved = torch.randperm(len(features), generator=torch.Generator().manual_seed(0))[:_MOST_SOLVED]
        middle = features[solved].mean(dim=0) * centred
        features, targets = features - middle, targets - targets.mean(dim=0) * centred
        gram = features[solved] @ features[solved].T
        gram += (self.ridge * gram.diagonal().mean() + 1e-6) * torch.eye(len(gram))

        def weights_from(kept: Tensor) -> Tensor:
            factor = torch.linalg.cholesky(gram[kept][:, kept])
            return features[solved[kept]].T @ torch.cholesky_solve(targets[solved[kept]], factor)

        scores = torch.zeros_like(targets)
        for number in fold[fold >= 0].unique():
            scores[fold == number] = features[fold == number] @ weights_from(fold[solved] != number)
        weights = weights_from(torch.ones(len(solved), dtype=torch.bool))
        self.weights.copy_(weights)
        self.bias.copy_(-middle @ weights)
        return scores


@torch.enable_grad()
def reader_weights(scores: Tensor, label: Tensor, prior: Sequence[float], pull: float = 1.0) -> Tensor:
    """[readers], none below zero: those with which `scores` [N, readers, answers] add up to the least cross-entropy.

    They are drawn towards `prior`, so that a few samples do not set them wildly.
    """
    from scipy.optimize import minimize  # slow to import

    scores, label, start = scores.detach().cpu().double(), label.cpu(), torch.tensor(prior, dtype=torch.float64)
    spread = (scores - scores.mean(dim=2, keepdim=True)).square().mean(dim=(0, 2)).sqrt() + 1e-6

    def loss(values: object) -> tuple[float, object]:
        scaled = torch.tensor(values, requires_grad=True)
        # As if one more sample had been answered wrongly, so that a faultless set does not yield certainty.
        logits = (scaled / spread) @ scores
        total = F.cross_entropy(logits, label, reduction="sum", label_smoothing=1 / (len(label) + 1))
        total = total + pull * (scaled - start * spread).square().sum()
        return total.item(), torch.autograd.grad(total, scaled)[0].numpy()

    found = minimize(loss, (start * spread).numpy(), jac=True, bounds=[(0, None)] * len(start))
    return (torch.from_numpy(found.x) / spread).float()
