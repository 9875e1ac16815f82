"""The network that every method for environments shares, and plain empirical risk minimisation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cdelib import settings
from cdelib.methods import _environment_options
from cdelib.methods._base import Method, Setup
from cdelib.methods._penalties import risk
from cdelib.models import LowLevel, mlp


@dataclass(frozen=True)
class ImageBatch:
    """In training, every environment has as many samples, and their order is [environment, sample, copy]."""

    frames: Tensor
    label: Any = None  # [environments, samples, copies] classes, or with a last axis of standardised numbers


@dataclass(frozen=True)
class Pass:
    """A training batch after the network, as [environments, images, ...]. Twins are neighbours."""

    high: Tensor
    output: Tensor
    label: Tensor
    copies: int

    @property
    def risks(self) -> Tensor:
        return torch.stack([risk(*pair) for pair in zip(self.output, self.label, strict=True)])

    @property
    def environment(self) -> Tensor:
        """For the images with their first two axes flattened."""
        return torch.arange(len(self.high), device=self.high.device).repeat_interleave(self.high.shape[1])


class ERM(Method):
    """The mean risk over the environments. `actions` names the outputs, and `objects` the training environments."""

    Options: ClassVar[type[settings.Options]] = _environment_options.EnvironmentOptions
    _takes = "images"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options = self.options
        self.low = LowLevel(self.backbone, options.encoder, options.low_dim)
        self.high = mlp(options.low_dim, options.middle_dim, options.high_dim)
        self.head = nn.Linear(options.high_dim, len(self.actions))
        self._add_layers()
        self.optimizer = self.make_optimizer()
        self._done = 0.0

    def levels(self, batch: Any) -> tuple[Tensor, Tensor]:
        low = self.low(batch.frames, self.backbone)
        return low, self.high(low)

    def embed(self, batch: Any) -> Tensor:
        return self.levels(batch)[1]

    def predict(self, batch: Any) -> Tensor:
        return self.head(self.embed(batch))

    def update(self, batch: Any) -> Mapping[str, Tensor]:
        losses = self._losses(self._pass(batch))
        self.step(self.optimizer, losses["loss"])
        return losses

    def _pass(self, batch: ImageBatch) -> Pass:
        high = self.embed(batch).unflatten(0, (len(batch.label), -1))
        return Pass(high, self.head(high), batch.label.flatten(1, 2), batch.label.shape[2])

    def _add_layers(self) -> None:
        """Called after the shared layers are drawn, so that with one seed all methods start from the same ones."""

    def _losses(self, seen: Pass) -> dict[str, Tensor]:
        return {"loss": seen.risks.mean()}

    def _schedule(self, done: float) -> None:
        self._done = done
        super()._schedule(done)
