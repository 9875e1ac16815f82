"""Baselines that make the environments' representations alike."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional as F

from cdelib.methods._environment_options import PenaltyOptions
from cdelib.methods._erm import ERM, Outputs
from cdelib.methods._penalties import conditional_mmd, coral, mmd, over_pairs, reversed_gradient
from cdelib.models import mlp


class Penalised(ERM):
    Options = PenaltyOptions
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"penalty_weight": (0.1, 10.0)}

    def _penalised(self, penalty: Tensor, outputs: Outputs) -> dict[str, Tensor]:
        risk = outputs.risks.mean()
        return {"loss": risk + self.options.penalty_weight * penalty, "risk": risk, "penalty": penalty}


class MMD(Penalised):
    """Maximum mean discrepancy between environments (Li et al., 2018)."""

    def losses(self, outputs: Outputs) -> dict[str, Tensor]:
        return self._penalised(over_pairs(mmd, outputs.high.unbind()), outputs)


class CORAL(Penalised):
    """Deep correlation alignment (Sun and Saenko, 2016)."""

    def losses(self, outputs: Outputs) -> dict[str, Tensor]:
        return self._penalised(over_pairs(coral, outputs.high.unbind()), outputs)


class CausalDA(Penalised):
    """Our adaptation of Wang and Veitch (2022): given the label, the representation must not tell the environment."""

    def losses(self, outputs: Outputs) -> dict[str, Tensor]:
        high, label = outputs.high.flatten(0, 1), outputs.label.flatten(0, 1)
        return self._penalised(conditional_mmd(high, label, outputs.environment, outputs.copies), outputs)


class DANN(Penalised):
    """A domain adversary behind a reversed gradient (Ganin et al., 2016)."""

    def _add_layers(self) -> None:
        self.adversary = mlp(self.options.high_dim, self.options.middle_dim, len(self.objects))

    def losses(self, outputs: Outputs) -> dict[str, Tensor]:
        guess = self.adversary(reversed_gradient(outputs.high.flatten(0, 1), self.options.penalty_weight))
        risk, adversary = outputs.risks.mean(), F.cross_entropy(guess, outputs.environment)
        return {"loss": risk + adversary, "risk": risk, "adversary": adversary}
