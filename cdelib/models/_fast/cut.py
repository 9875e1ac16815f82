"""Choosing how to cut a network."""

from typing import Any

from timm.models.vision_transformer import VisionTransformer

from cdelib._util import CdelibError
from cdelib.models._backbones import Backbone, Features, TunedBlocks
from cdelib.models._fast.chain import ChainBackbone, find_chain
from cdelib.models._fast.layers import LayerBackbone
from cdelib.models._fast.siglip import SiglipBackbone
from cdelib.models._fast.transformer import TransformerBackbone
from cdelib.models._networks import NetworkSpec


def cut_backbone(
    spec: NetworkSpec, network: Any, features: Features, tuned: TunedBlocks, *, fast: bool = True
) -> Backbone:
    """A backbone with its own copy of the tuned blocks, so that `network` can serve further runs."""
    kind = Backbone
    if features == "layers":
        if tuned != 0:
            raise CdelibError("This method reads a frozen backbone at several depths. Set tuned_blocks to 0.")
        kind = LayerBackbone
    elif type(network) is VisionTransformer:
        kind = TransformerBackbone if fast else Backbone
    elif spec.family == "siglip":
        kind = SiglipBackbone
    elif spec.family == "timm" and find_chain(network, spec):
        kind = ChainBackbone
    return kind(spec, network, features, tuned, fast)
