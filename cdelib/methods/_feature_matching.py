"""Baselines that make the environments' representations alike."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional as F

from cdelib.methods._environment_options import PenaltyOptions
from cdelib.methods._erm import ERM, Pass
from cdelib.methods._penalties import conditional_mmd, coral, mmd, over_pairs, reversed_gradient
from cdelib.models import mlp


class Penalised(ERM):
    Options = PenaltyOptions
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"penalty_weight": (0.1, 10.0)}

    def _with(self, penalty: Tensor, seen: Pass) -> dict[str, Tensor]:
        risk = seen.risks.mean()
        return {"loss": risk + self.options.penalty_weight * penalty, "risk": risk, "penalty": penalty}


class MMD(Penalised):
    """Maximum mean discrepancy between environments (Li et al., 2018)."""

    def _losses(self, seen: Pass) -> dict[str, Tensor]:
        return self._with(over_pairs(mmd, seen.high.unbind()), seen)


class CORAL(Penalised):
    """Deep correlation alignment (Sun and Saenko, 2016)."""

    def _losses(self, seen: Pass) -> dict[str, Tensor]:
        return self._with(over_pairs(coral, seen.high.unbind()), seen)


class CausalDA(Penalised):
    """Our adaptation of Wang and Veitch (2022): given the label, the representation must not tell the environment."""

    def _losses(self, seen: Pass) -> dict[str, Tensor]:
        return self._with(conditional_mmd(seen.high.flatten(0, 1), seen.label.flatten(0, 1), seen.environment), seen)


class DANN(Penalised):
    """A domain adversary behind a reversed gradient (Ganin et al., 2016)."""

    def _add_layers(self) -> None:
        self.adversary = mlp(self.options.high_dim, self.options.middle_dim, len(self.objects))

    def _losses(self, seen: Pass) -> dict[str, Tensor]:
        guess = self.adversary(reversed_gradient(seen.high.flatten(0, 1), self.options.penalty_weight))
        risk, adversary = seen.risks.mean(), F.cross_entropy(guess, seen.environment)
        return {"loss": risk + adversary, "risk": risk, "adversary": adversary}
