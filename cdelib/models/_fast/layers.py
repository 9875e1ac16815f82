"""A frozen network read at several depths. Early blocks say where and what changed; late ones, what it means."""

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor
from torch.nn import functional as F

from cdelib.models._backbones import Backbone
from cdelib.models._fast.packed_blocks import PackedBlock, can_pack

_DEPTHS = (0.25, 0.5, 1)


class LayerBackbone(Backbone):
    """Gives [B, 1 + patches, depths, width], the whole image first. Only timm's ViT is read at more than one depth."""

    _packed: list[PackedBlock] | None = None

    @property
    def depths(self) -> int:
        return len(self._read_after) if type(self.network) is VisionTransformer else 1

    @property
    def _read_after(self) -> set[int]:
        return {max(1, round(depth * len(self.network.blocks))) for depth in _DEPTHS}

    @torch.no_grad()
    def frozen(self, pixels: Tensor) -> Tensor:
        if self.cut is None:
            return pixels
        with self._autocast(self.precision):  # standardised values fit in 16 bits, which halves the cache
            return self._whole(self._normalised(pixels)).half()

    def _whole(self, images: Tensor) -> Tensor:
        if type(self.network) is VisionTransformer:
            found = self._of_transformer(images)
        else:
            found = [self._read_out(self._feature_map(images))]
            found[0] = torch.cat([found[0].mean(dim=1, keepdim=True), found[0]], dim=1)
        stacked = torch.stack(found, dim=2).float()
        return F.layer_norm(stacked, (self.width,)) if self.width > 3 else stacked

    def _of_transformer(self, images: Tensor) -> list[Tensor]:
        network = self.network
        tokens = network.norm_pre(network._pos_embed(network.patch_embed(images)))
        packs = self.fast and tokens.is_cpu and can_pack(network.blocks, self.precision)
        if packs:
            self._packed = self._packed or [PackedBlock(block, self.precision) for block in network.blocks]
        found = []
        with self._autocast(torch.float32 if packs else self.precision):
            for number, block in enumerate(self._packed if packs and self._packed else network.blocks, start=1):
                tokens = block(tokens.float())
                if number in self._read_after:
                    found.append(network.norm(tokens) if number == len(network.blocks) else tokens.clone())
        skipped = network.num_prefix_tokens
        return [torch.cat([t[:, :1] if skipped else t.mean(dim=1, keepdim=True), t[:, skipped:]], dim=1) for t in found]
