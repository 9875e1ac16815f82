"""Baselines that act on the environments' risks."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from cdelib.methods._environment_options import GDROOptions, WarmUpOptions
from cdelib.methods._erm import ERM, Outputs
from cdelib.methods._penalties import irm


class GDRO(ERM):
    """Group distributionally robust optimisation (Sagawa et al., 2020)."""

    Options = GDROOptions
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"group_step": (0.1, 0.001)}
    log_weights: Tensor

    def _add_layers(self) -> None:
        self.register_buffer("log_weights", torch.zeros(len(self.objects)))

    def losses(self, outputs: Outputs) -> dict[str, Tensor]:
        risks = outputs.risks
        self.log_weights += self.options.group_step * risks.detach()
        return {"loss": self.log_weights.softmax(dim=0) @ risks}


class _WarmedUp(ERM):
    Options = WarmUpOptions
    warm: Tensor

    def _add_layers(self) -> None:
        self.register_buffer("warm", torch.tensor(False))

    def _penalty(self, outputs: Outputs) -> Tensor:
        raise NotImplementedError

    def losses(self, outputs: Outputs) -> dict[str, Tensor]:
        weight = self.options.penalty_weight
        if self._done < self.options.warm_up:
            weight = min(1, weight)
        elif weight > 1 and not self.warm:  # Adam's moments do not suit the sudden, larger gradients
            self.optimizer.state.clear()
            self.warm.fill_(True)
        risk, penalty = outputs.risks.mean(), self._penalty(outputs)
        return {"loss": risk + weight * penalty, "risk": risk, "penalty": penalty}


class IRM(_WarmedUp):
    """Invariant risk minimisation (Arjovsky et al., 2019)."""

    defaults: ClassVar[Mapping[str, Any]] = {"penalty_weight": 100.0}
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"penalty_weight": (10.0, 1000.0)}

    def _penalty(self, outputs: Outputs) -> Tensor:
        # The halves must be independent, so an image and its twin go into the same one.
        output, label = (v.unflatten(1, (-1, outputs.copies)).transpose(1, 2) for v in (outputs.output, outputs.label))
        return torch.stack([irm(*pair) for pair in zip(output, label, strict=True)]).mean()


class Rex(_WarmedUp):
    """Minimax risk extrapolation (Krueger et al., 2021). A weight of 1 gives the worst risk; more goes beyond it."""

    defaults: ClassVar[Mapping[str, Any]] = {"penalty_weight": 2.0}
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"penalty_weight": (1.0, 10.0)}

    def _penalty(self, outputs: Outputs) -> Tensor:
        risks = outputs.risks
        return risks.max() - risks.mean()


class VREx(_WarmedUp):
    """Risk extrapolation by the variance of the risks (Krueger et al., 2021)."""

    defaults: ClassVar[Mapping[str, Any]] = {"penalty_weight": 10.0}
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"penalty_weight": (1.0, 100.0)}

    def _penalty(self, outputs: Outputs) -> Tensor:
        return outputs.risks.var(correction=0)
