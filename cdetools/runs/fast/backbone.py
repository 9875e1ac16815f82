"""A backbone cut in two: frozen blocks whose output is cached, and the tuned blocks after them."""

from collections.abc import Callable, Iterable
from functools import cached_property

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from cdelib.methods.base import Method
from cdelib.models.backbones import Backbone, take
from cdetools.runs.code import edits_behind


class CutBackbone(Backbone):
    """`self(self.frozen(pixels))` gives the features.

    This class suits any network: with nothing tuned the features are cached, and otherwise every step runs the whole
    network from the pixels. Subclasses know where to cut theirs.
    """

    checkpointing = False

    @cached_property
    def edits(self) -> dict[str, str]:
        """To the code that makes the cached values."""
        return edits_behind("cdetools.runs.activations", type(self).__module__)

    @property
    def cut(self) -> str | None:
        """Names what `frozen` returns, for the cache's key. None when that is the pixels themselves."""
        return self.features if self.fast and self.is_frozen else None

    @property
    def earlier_cut(self) -> str | None:
        """A cut that other runs may have cached, and from which `from_earlier` gives the same as `frozen`."""
        return None

    def from_earlier(self, activations: Tensor) -> Tensor:
        raise NotImplementedError

    def frozen(self, pixels: Tensor) -> Tensor:
        """From bytes [B, H, W, 3] to whatever no training step can change."""
        if self.cut is None:
            return pixels
        with torch.no_grad(), self.autocast(self.precision):
            return self._until_cut(self._normalised(pixels)).to(self.precision)

    def forward(self, activations: Tensor) -> Tensor:
        if self.cut is None:
            return super().forward(activations)
        return activations.float() if self.is_frozen else self._after_cut(activations.float())

    @property
    def prepares(self) -> bool:
        """Whether `prepared` saves work in every training step."""
        return False

    def prepared(self, activations: Tensor) -> Tensor:
        """Another form of `activations`, from which `forward` gives the same in training."""
        raise NotImplementedError

    def patches_at(self, frames: Tensor, places: Tensor) -> Tensor:
        return take(frames, places).float() if self.cut == "patches" else super().patches_at(frames, places)

    @property
    def recomputes_cheaply(self) -> bool:
        return self.cut == "patches"

    def compile_tuned_blocks(self) -> None:
        """One by one: blocks of one shape share their compiled code, so the wait is that for a single block."""
        for block in self._blocks()[self.frozen_count :]:
            block.compile()

    def _until_cut(self, images: Tensor) -> Tensor:
        return self._whole(images)

    def _after_cut(self, activations: Tensor) -> Tensor:
        raise NotImplementedError

    def _run(self, layers: Iterable[Callable[[Tensor], Tensor]], values: Tensor) -> Tensor:
        for layer in layers:
            recompute = self.checkpointing and torch.is_grad_enabled()
            values = checkpoint(layer, values, use_reentrant=False) if recompute else layer(values)
        return values


def backbone_of(method: Method) -> CutBackbone:
    assert isinstance(method.backbone, CutBackbone)
    return method.backbone
