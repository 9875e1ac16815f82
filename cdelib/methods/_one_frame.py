"""Controls that see one frame alone. A method on pairs has shown nothing until it beats both."""

from torch import Tensor

from cdelib.methods._base import Batch
from cdelib.methods._vanilla import Vanilla


class BeforeOnly(Vanilla):
    """`vanilla`, with the before frame in place of both. What it gets right, the scene gave away."""

    _frame = "before"

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        features = self.backbone(getattr(batch, self._frame))
        return features, features


class AfterOnly(BeforeOnly):
    """The same with the after frame. What it gets right needs only the outcome."""

    _frame = "after"
