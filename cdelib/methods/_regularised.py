"""Causal Triplet's two regularised baselines."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib._util import CdelibError
from cdelib.methods import _options
from cdelib.methods._base import Batch, Setup
from cdelib.methods._vanilla import Vanilla
from cdelib.models import CODE_WIDTH, mlp


class ICM(Vanilla):
    """Independent causal mechanisms: the code is trained to hide the object from a critic."""

    Options = _options.ICMOptions
    needs = ("objects",)
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"adversary_weight": (0.5, 0.01)}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)  # makes the model's optimiser, before the critic exists
        self.critic = mlp(CODE_WIDTH, CODE_WIDTH, len(self.objects))
        self.critic_optimizer = self.make_optimizer(self.critic.parameters())

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        code = self.embed(batch)
        self.step(self.critic_optimizer, self._critic_loss(code.detach(), batch.object))
        entropy = F.cross_entropy(self.head.classifier(code), batch.action)
        critic = self._critic_loss(code, batch.object)
        loss = entropy - self.options.adversary_weight * critic
        self.step(self.optimizer, loss)
        return {"loss": loss, "cross_entropy": entropy, "critic": critic}

    def _critic_loss(self, code: Tensor, thing: Tensor) -> Tensor:
        total = F.cross_entropy(self.critic(code), thing, ignore_index=-1, reduction="sum")
        return total / (thing >= 0).sum().clamp(min=1)


class SMS(Vanilla):
    """Sparse mechanism shift: an action may change only its own block of the state. Opposites share one."""

    Options = _options.SMSOptions
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"block_weight": (0.1, 10.0)}
    outside: Tensor  # [actions, 64]

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        sharing = {second: first for first, second in setup.opposites}
        owners = sorted({sharing.get(action, action) for action in self.actions})
        if len(owners) > CODE_WIDTH:
            raise CdelibError(f"sms has {CODE_WIDTH} values, too few for {len(owners)} blocks. Use another method.")
        block = torch.tensor([owners.index(sharing.get(action, action)) for action in self.actions])
        # Values left over by the equal blocks join the last one.
        block_of_value = (torch.arange(CODE_WIDTH) // (CODE_WIDTH // len(owners))).clamp(max=len(owners) - 1)
        self.register_buffer("outside", block_of_value != block[:, None])

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        p, q = self.head.states(*self.encode(batch))
        entropy = F.cross_entropy(self.head.classifier(self.head.code(p, q)), batch.action)
        stray = ((q - p).square() * self.outside[batch.action]).mean()
        loss = entropy + self.options.block_weight * stray
        self.step(self.optimizer, loss)
        return {"loss": loss, "cross_entropy": entropy, "outside_block": stray}
