"""ACIA: the worst environment's risk, with environment independence and causal consistency."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor

from cdelib.methods._environment_options import ACIAOptions
from cdelib.methods._erm import ERM, Pass
from cdelib.methods._penalties import consistency, independence


class ACIA(ERM):
    Options = ACIAOptions
    search: ClassVar[Mapping[str, Sequence[Any]]] = {"independence_weight": (0.1, 1.0)}

    def _losses(self, seen: Pass) -> dict[str, Tensor]:
        options = self.options
        risk = seen.risks.max() if options.risk == "worst" else seen.risks.mean()
        apart = independence(seen.high.flatten(0, 1), seen.label.flatten(0, 1), seen.environment)
        moved = _inconsistency(seen) if seen.copies > 1 else risk.new_zeros(())
        batch = len(seen.environment) / seen.copies
        loss = risk + (options.independence_weight * apart + options.consistency_weight * moved) / batch**0.5
        return {"loss": loss, "risk": risk, "independence": apart, "consistency": moved}


def _inconsistency(seen: Pass) -> Tensor:
    if seen.label.is_floating_point():
        # A coordinate that the intervention moved should be predicted differently, so only the others count.
        kept = seen.label[:, ::2] == seen.label[:, 1::2]
        return consistency(seen.output[:, ::2] * kept, seen.output[:, 1::2] * kept)
    shares = seen.output.softmax(dim=-1)
    return consistency(shares[:, ::2], shares[:, 1::2])
