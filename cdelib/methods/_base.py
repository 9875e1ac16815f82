"""The one interface behind which every method sits."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from cdelib import settings
from cdelib.models import Backbone, Features


@dataclass(frozen=True)
class Batch:
    """B pairs. The labels are there in `update` only, so that no prediction can depend on them."""

    frames: Tensor  # [2B, ...]: the frozen blocks' output for the before frames, then for the after frames
    action: Any = None  # [B] indices
    object: Any = None  # [B] indices, -1 where the table names none
    masks: Any = None  # [2B, patches]: the share of each patch that the object covers, if `needs` asks for it


@dataclass(frozen=True)
class Setup:
    """What a method is built from."""

    backbone: Backbone
    options: Any
    actions: Sequence[str]
    objects: Sequence[str] = ()
    opposites: Sequence[tuple[str, str]] = ()
    lr: float = 1e-3
    backbone_lr: float = 1e-4
    weight_decay: float = 0.05
    optimizer: str = "adamw"
    schedule: str = "cosine"


class Method(nn.Module):
    """Subclass this to add a method: build layers and optimisers in `__init__`, then write `update` and `predict`.

    Optimisers kept as attributes follow the learning-rate schedule and are saved for resuming.
    """

    Options: ClassVar[type[settings.Options]] = settings.Options
    features: ClassVar[Features] = "global"
    needs: ClassVar[tuple[str, ...]] = ()  # "objects", "masks"
    defaults: ClassVar[Mapping[str, Any]] = {}  # settings that replace the profile's
    search: ClassVar[Mapping[str, Sequence[Any]]] = {}  # values of options that a sweep tries besides the default

    _takes: ClassVar[str] = "pairs"  # or "images"
    _family: ClassVar[str | None] = None  # the only kind of backbone that the method's name is true of
    _benchmark: ClassVar[Mapping[str, Any] | None] = None  # its departures from Causal Triplet's baseline recipe

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.backbone = setup.backbone
        self.options = setup.options
        self.width = setup.backbone.width
        self.actions, self.objects = list(setup.actions), list(setup.objects)
        self._setup = setup

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        """Take one training step and return the losses to log, by name."""
        raise NotImplementedError

    def predict(self, batch: Batch) -> Tensor:
        """Logits, [B, actions]."""
        raise NotImplementedError

    def embed(self, batch: Batch) -> Tensor:
        """The pair's representation, [B, dimensions]. The logits, unless the method has a better one."""
        return self.predict(batch)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The backbone's features before and after: [B, width] each, or [B, patches, width]."""
        before, after = self.backbone(batch.frames).chunk(2)
        return before, after

    def make_optimizer(self, parameters: Iterable[nn.Parameter] | None = None) -> Optimizer:
        """The run's optimiser, for `parameters` or else for all that the method has so far."""
        setup = self._setup
        chosen = [p for p in (self.parameters() if parameters is None else parameters) if p.requires_grad]
        in_backbone = set(self.backbone.parameters())
        groups = [
            {"params": [p for p in chosen if p not in in_backbone], "lr": setup.lr},
            {"params": [p for p in chosen if p in in_backbone], "lr": setup.backbone_lr},
        ]
        betas = (0.9, 0.999) if setup.optimizer == "adamw" else (0.5, 0.999)
        kind = torch.optim.AdamW if setup.optimizer == "adamw" else torch.optim.Adam
        return kind([g for g in groups if g["params"]], betas=betas, weight_decay=setup.weight_decay, fused=True)

    @staticmethod
    def step(optimizer: Optimizer, loss: Tensor) -> None:
        """One gradient step on `loss`."""
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def _pretrainer(self) -> "Method | None":
        """An unsupervised first stage, which trains some of this method's layers on single frames."""
        return None

    def _fixed(self, frames: Tensor) -> Tensor:
        """Work on `Batch.frames` that `update` cannot change, and that is therefore done once for each pair."""
        return frames

    def _optimizers(self) -> dict[str, Optimizer]:
        found: dict[str, Optimizer] = {}
        for name, value in vars(self).items():
            members = (
                value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
            )
            found |= {f"{name}.{i}": member for i, member in enumerate(members) if isinstance(member, Optimizer)}
        return found

    def _schedule(self, done: float) -> None:
        """Set the learning rates for when the share `done` of training is over."""
        factor = (1 + math.cos(math.pi * done)) / 2 if self._setup.schedule == "cosine" else 1.0
        for optimizer in self._optimizers().values():
            for group in optimizer.param_groups:
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor

    def _learned_state(self) -> dict[str, Tensor]:
        """The state without the frozen blocks."""
        prefix = "backbone.network."
        return {
            name: tensor
            for name, tensor in self.state_dict().items()
            if not name.startswith(prefix) or self.backbone.is_tuned(name.removeprefix(prefix))
        }
