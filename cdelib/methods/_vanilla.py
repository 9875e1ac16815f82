"""Causal Triplet's plain baseline, which all its other baselines build on."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib.methods._base import Batch, Method, Setup
from cdelib.models import PairHead


class Vanilla(Method):
    _benchmark: ClassVar[Mapping[str, Any] | None] = {}
    _batch_norm = False

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.head = PairHead(self._head_width(), len(self.actions), batch_norm=self._batch_norm)
        self.optimizer = self.make_optimizer()

    def embed(self, batch: Batch) -> Tensor:
        return self.head.code(*self.head.states(*self.encode(batch)))

    def predict(self, batch: Batch) -> Tensor:
        return self.head.classifier(self.embed(batch))

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        loss = F.cross_entropy(self.predict(batch), batch.action)
        self.step(self.optimizer, loss)
        return {"loss": loss}

    def _head_width(self) -> int:
        return self.width


class OracleMask(Vanilla):
    """Pools the feature map over the object's true mask, which it also needs when it predicts."""

    features = "patches"
    needs = ("masks",)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        weights = 0.01 + 0.99 * batch.masks
        weights = weights / weights.sum(dim=1, keepdim=True)  # [2B, patches]
        before, after = torch.einsum("bp,bpd->bd", weights, self.backbone(batch.frames)).chunk(2)
        return before, after


class CLIP(Vanilla):
    """The same head on CLIP's frozen image embedding."""

    defaults: ClassVar[Mapping[str, Any]] = {"backbone": "openai/clip-vit-base-patch32", "tuned_blocks": 0}
    _family = "clip"
