"""Baselines that see a frame as a set of objects: Slot Attention's slots, or GroupViT's group tokens."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from cdelib._util import CdelibError
from cdelib.methods import _options
from cdelib.methods._base import Batch, Method, Setup
from cdelib.methods._vanilla import Vanilla
from cdelib.models import PIXELS, SLOT_WIDTH, FeatureAutoencoder, PixelAutoencoder, SlotAutoencoder, pooled_code


class _Pooled(Vanilla):
    features = "patches"
    _pooling: ClassVar[str]

    def embed(self, batch: Batch) -> Tensor:
        return pooled_code(self.head, *self.encode(batch), self._pooling)


class _Groups(_Pooled):
    defaults: ClassVar[Mapping[str, Any]] = {"backbone": "nvidia/groupvit-gcc-yfcc", "tuned_blocks": 0}
    _family = "groupvit"
    _benchmark: ClassVar[Mapping[str, Any]] = {"lr": 1e-3, "epochs": 500}


class GroupAvg(_Groups):
    _pooling = "avg"


class GroupDense(_Groups):
    _pooling = "dense"


class GroupToken(_Groups):
    _pooling = "match"


class Slots(_Pooled):
    """Slot Attention is pre-trained as an auto-encoder, on frozen features or on pixels, and then frozen."""

    Options = _options.SlotOptions
    defaults: ClassVar[Mapping[str, Any]] = {"tuned_blocks": 0}
    _benchmark: ClassVar[Mapping[str, Any]] = {
        "lr": 2e-3,
        "batch_size": 200,
        "backbone": PIXELS,
        "image_size": 128,
    }
    _batch_norm = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        backbone = self.backbone
        if not backbone.is_frozen or not backbone.fast or backbone.grid is None:
            raise CdelibError("Slots are learnt on a cached, frozen grid of features: leave out tuned_blocks and fast.")
        kind = PixelAutoencoder if backbone.spec.family == PIXELS else FeatureAutoencoder
        self.autoencoder = kind(self.width, backbone.grid, self.options.slots, self.options.slot_iterations)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        before, after = batch.frames.chunk(2)  # `_fixed` has made them slots
        return before, after

    def _head_width(self) -> int:
        return SLOT_WIDTH

    def _fixed(self, frames: Tensor) -> Tensor:
        return self.autoencoder.aligned_slots(frames.float())

    def _pretrainer(self) -> Method:
        return _Reconstruction(self._setup, self.autoencoder)


class SlotAvg(Slots):
    _pooling = "avg"


class SlotDense(Slots):
    _pooling = "dense"


class SlotMatch(Slots):
    _pooling = "match"


class _Reconstruction(Method):
    def __init__(self, setup: Setup, autoencoder: SlotAutoencoder) -> None:
        super().__init__(setup)
        self.autoencoder = autoencoder
        self.optimizer = torch.optim.Adam(autoencoder.parameters(), fused=True)

    def update(self, batch: Batch) -> Mapping[str, Tensor]:
        loss = self.autoencoder.reconstruction_error(batch.frames.float())
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.autoencoder.parameters(), 1.0)
        self.optimizer.step()
        return {"loss": loss}

    def _schedule(self, done: float) -> None:
        # Its own schedule, whatever the head's: without a warm-up, one slot takes the whole image.
        self.optimizer.param_groups[0]["lr"] = self.autoencoder.lr * min(done / 0.05 + 0.01, 1.02 - done, 1)
