"""Baselines that divide the representation or the prediction into an invariant part and the rest."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdelib.methods._environment_options import ACTIROptions
from cdelib.methods._erm import ERM, ImageBatch, Outputs
from cdelib.methods._feature_matching import Penalised
from cdelib.methods._penalties import dependence, reversed_gradient, risk
from cdelib.models import mlp


class ACTIR(ERM):
    """Jiang and Veitch (2022): a shared head, which alone predicts, and one more for each training environment."""

    Options = ACTIROptions
    defaults: ClassVar[Mapping[str, Any]] = {"penalty_weight": 46.0}
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"penalty_weight": (5.0, 400.0)}

    def _add_layers(self) -> None:
        self.own_heads = nn.Parameter(torch.zeros(len(self.objects), self.options.high_dim, len(self.actions)))

    def losses(self, outputs: Outputs) -> dict[str, Tensor]:
        options, own = self.options, outputs.high @ self.own_heads
        each = list(zip(outputs.output, own, outputs.label, strict=True))
        adapted = torch.stack([risk(shared + added, label) for shared, added, label in each])
        inner = adapted + options.dependence_weight * torch.stack([dependence(*parts) for parts in each])
        penalty = torch.autograd.grad(inner.sum(), self.own_heads, create_graph=True)[0].square().mean()
        blend = options.adapted_share * adapted.mean() + (1 - options.adapted_share) * outputs.risks.mean()
        return {"loss": blend + options.penalty_weight * penalty, "risk": blend, "penalty": penalty}


class LECI(Penalised):
    """Our adaptation of Gui et al. (2023), whose gate picks edges of a graph. Ours picks features.

    One adversary reads the environment from what the gate lets through, and another the label from the rest.
    """

    def _add_layers(self) -> None:
        size, hidden = self.options.high_dim, self.options.middle_dim
        self.gate = nn.Linear(size, size)
        self.environment_adversary = mlp(size, hidden, len(self.objects))
        self.label_adversary = mlp(size, hidden, len(self.actions))

    def _high_level(self, low: Tensor) -> Tensor:
        whole = self.high(low)
        return whole * self.gate(whole).sigmoid()

    def _batch_losses(self, batch: ImageBatch) -> dict[str, Tensor]:
        whole, label, environment = self.high(self.low(batch.frames, self.backbone)), batch.label, batch.environment
        gate = self.gate(whole.detach()).sigmoid()
        # As in the original, the adversaries push on the gate alone, and their weight grows during training.
        opposed, fixed = reversed_gradient(gate, self.options.penalty_weight * self._done), whole.detach()
        losses = {
            "risk": risk(self.head(whole * self.gate(whole).sigmoid()), label),
            "environment_adversary": F.cross_entropy(self.environment_adversary(fixed * opposed), environment),
            "label_adversary": risk(self.label_adversary(fixed * (1 - opposed)), label),
        }
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}
