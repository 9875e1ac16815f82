"""CDE with ACIA's environment-independence regulariser, where the objects are the environments."""

from collections.abc import Mapping

from torch import Tensor

from cdelib.acia.options import CDEACIAOptions
from cdelib.acia.penalties import independence
from cdelib.losses import count_anchors
from cdelib.methods.base import Batch
from cdelib.methods.cde import CDE


class IndependentCDE(CDE):
    Options = CDEACIAOptions
    needs = ("objects",)
    search = {"independence_weight": (10.0, 100.0)}

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        delta, named = self.embed(batch), batch.object >= 0
        losses = self.losses(delta, batch.action)
        apart = independence(delta[named], batch.action[named], batch.object[named]) if named.any() else delta.sum() * 0
        loss = losses["loss"] + self.options.independence_weight * apart / len(delta) ** 0.5
        self.step(self.optimizer, loss)
        return losses | {"loss": loss, "anchors": count_anchors(batch.action), "independence": apart}
