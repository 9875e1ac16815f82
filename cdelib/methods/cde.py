"""Causal Delta Embeddings: the action is read from the difference of two embeddings, and from nothing else."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib import settings
from cdelib._util import CdelibError
from cdelib.losses import _contrastive_and_anchors, sparsity
from cdelib.methods import _options
from cdelib.methods._base import Batch, Method, Setup
from cdelib.models import mlp, take


class Delta(Method):
    """The global model, trained with cross-entropy alone."""

    Options: ClassVar[type[settings.Options]] = _options.DeltaOptions

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.projector = mlp(self.width, self.options.hidden_dim, self.options.embedding_dim)
        self.classifier = mlp(self.options.embedding_dim, self.options.hidden_dim, len(self.actions))
        self.optimizer = self.make_optimizer()

    def embed(self, batch: Batch) -> Tensor:
        return self._delta(self.backbone(batch.frames))

    def predict(self, batch: Batch) -> Tensor:
        return self.classifier(self.embed(batch))

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        losses = self._losses(*self._examples(batch))
        self.step(self.optimizer, losses["loss"])
        return losses

    def _delta(self, features: Tensor) -> Tensor:
        before, after = self.projector[:-1](features).chunk(2)
        # The last layer is linear, so subtracting first gives the same delta for half the work.
        return F.linear(after - before, self.projector[-1].weight)  # type: ignore[arg-type]

    def _states(self, batch: Batch) -> Tensor:
        """[B, 2, dimensions]: z before and z after, whose difference is `embed`."""
        return torch.stack(self.projector(self.backbone(batch.frames)).chunk(2), dim=1)

    def _examples(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.embed(batch), batch.action

    def _losses(self, delta: Tensor, action: Tensor) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(self.classifier(delta), action)}


class CDE(Delta):
    """The global model with all three losses (Eq. 6)."""

    Options: ClassVar[type[settings.Options]] = _options.CDEOptions
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"alpha_contrast": (0.5, 4.0)}

    def _losses(self, delta: Tensor, action: Tensor) -> dict[str, Tensor]:
        options = self.options
        entropy = F.cross_entropy(self.classifier(delta), action)
        contrast, anchors = _contrastive_and_anchors(delta, action, options.temperature, options.contrast_reduction)
        l1 = sparsity(delta, options.sparsity_reduction)
        loss = entropy + options.alpha_contrast * contrast + options.alpha_sparsity * l1
        return {
            "loss": loss,
            "cross_entropy": entropy,
            "contrast": contrast,
            "sparsity": l1,
            "anchors": anchors,
        }


class PatchCDE(CDE):
    """The patch-wise model: the mean delta of the k patches that changed most."""

    Options = _options.PatchOptions
    features = "patches"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        grid = self.backbone.grid
        if grid and self.options.top_k > grid[0] * grid[1]:
            raise CdelibError(
                f"top_k is {self.options.top_k}, but an image has only {grid[0] * grid[1]} patches. "
                "Lower top_k or raise image_size."
            )

    def embed(self, batch: Batch) -> Tensor:
        return self._top_deltas(batch).mean(dim=1)

    def _states(self, batch: Batch) -> Tensor:
        features = self.backbone(batch.frames)
        return torch.stack(self.projector(take(features, self._most_changed(features))).mean(dim=1).chunk(2), dim=1)

    def _examples(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.options.patch_loss == "mean":
            return super()._examples(batch)
        return self._top_deltas(batch).flatten(0, 1), batch.action.repeat_interleave(self.options.top_k)

    def _top_deltas(self, batch: Batch) -> Tensor:
        """[B, k, dimensions]. Only these patches get a gradient, so the search for them needs none."""
        if self.backbone.recomputes_cheaply:
            with torch.no_grad():
                places = self._most_changed(batch.frames if self.backbone.is_frozen else self.backbone(batch.frames))
            return self._delta(self.backbone.patches_at(batch.frames, places))
        features = self.backbone(batch.frames)
        return self._delta(take(features, self._most_changed(features)))

    @torch.no_grad()
    def _most_changed(self, features: Tensor) -> Tensor:
        """[2B, k]: the same places for both frames."""
        with self.backbone.mixed_precision():
            deltas = self._delta(features.float() if features.dtype == torch.float16 else features)
        change = torch.linalg.vector_norm(deltas, dim=-1, dtype=torch.float32)
        return change.topk(self.options.top_k, dim=1).indices.repeat(2, 1)
