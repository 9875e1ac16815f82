"""The floor that any method should clear: logistic regression on the difference of frozen features."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional as F

from cdelib.methods._base import Batch, Method, Setup


class Linear(Method):
    defaults: ClassVar[Mapping[str, Any]] = {"tuned_blocks": 0, "lr": 1e-2}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.classifier = nn.Sequential(
            nn.BatchNorm1d(self.width, affine=False),  # standardises, so one learning rate suits every backbone
            nn.Linear(self.width, len(self.actions)),
        )
        self.optimizer = self.make_optimizer()

    def embed(self, batch: Batch) -> Tensor:
        before, after = self.encode(batch)
        return after - before

    def predict(self, batch: Batch) -> Tensor:
        return self.classifier(self.embed(batch))

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        loss = F.cross_entropy(self.predict(batch), batch.action)
        self.step(self.optimizer, loss)
        return {"loss": loss}
