"""SigLIP's frozen image tower on a CPU, through the packed blocks."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from cdelib.models._backbones import Backbone
from cdelib.models._fast.packed_blocks import PackedBlock, packs_natively

_GELU = "gelu_pytorch_tanh"


class SiglipBackbone(Backbone):
    _packed: list[PackedBlock] | None = None

    def _until_cut(self, images: Tensor) -> Tensor:
        if not (images.is_cpu and packs_natively(self.precision) and self.network.config.hidden_act == _GELU):
            return super()._until_cut(images)
        tower = getattr(self.network, "vision_model", self.network)
        with self._autocast(torch.float32):
            self._packed = self._packed or [
                PackedBlock(_as_timm(layer), self.precision, "tanh") for layer in tower.encoder.layers
            ]
            tokens = self._run(self._packed, tower.embeddings(images).contiguous())
            return self._read_out(tower.head(tower.post_layernorm(tokens))[:, None])

    def _measure(self) -> tuple[int, int, None]:
        return self.network.config.hidden_size, 1, None


def _as_timm(layer: Any) -> Any:
    own = layer.self_attn
    parts = (own.q_proj, own.k_proj, own.v_proj)
    qkv = SimpleNamespace(weight=torch.cat([p.weight for p in parts]), bias=torch.cat([p.bias for p in parts]))
    attention = SimpleNamespace(qkv=qkv, proj=own.out_proj, num_heads=own.num_heads)
    norms = {"norm1": layer.layer_norm1, "norm2": layer.layer_norm2}
    return SimpleNamespace(attn=attention, mlp=layer.mlp, ls1=None, ls2=None, **norms)
