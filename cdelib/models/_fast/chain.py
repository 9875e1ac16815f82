"""Cutting a network that is a plain sequence of layers."""

from typing import Any

import torch
from torch import Tensor, nn

from cdelib.models._backbones import Backbone, blank_images, blocks_among
from cdelib.models._networks import NetworkSpec


class ChainBackbone(Backbone):
    """A network that is a plain sequence of layers, as most CNNs are. It is cut before its first tuned block."""

    @property
    def cut(self) -> str | None:
        if not self.fast or self.is_frozen or self.tunes_all:
            return super().cut
        return f"block {self.frozen_count}"

    def _blocks(self) -> list[nn.Module]:
        return blocks_among(self._chain())

    def _chain(self) -> list[nn.Module]:
        return _layers(self.network)[: self.network.chain_length]

    def _first_tuned(self) -> int:
        return self._chain().index(self._blocks()[self.frozen_count])

    def _until_cut(self, images: Tensor) -> Tensor:
        return self._whole(images) if self.is_frozen else self._run(self._chain()[: self._first_tuned()], images)

    def _after_cut(self, activations: Tensor) -> Tensor:
        with self.mixed_precision():
            return self._read_out(self._run(self._chain()[self._first_tuned() :], activations)).float()


def _layers(network: nn.Module) -> list[nn.Module]:
    nested = (list(child) if isinstance(child, nn.Sequential) else [child] for child in network.children())
    return [layer for layers in nested for layer in layers]


@torch.no_grad()
def find_chain(network: Any, spec: NetworkSpec) -> bool:
    """Try whether running the network's layers in order gives its features, and note how many it takes."""
    if not hasattr(network, "chain_length"):
        network.chain_length = 0
        values = blank_images(network, spec)
        try:
            expected = network.eval().forward_features(values)
            for count, layer in enumerate(_layers(network), start=1):
                values = layer(values)
                if values.shape == expected.shape and torch.equal(values, expected):
                    network.chain_length = count
                    break
        except Exception:  # any failure only means that this network is no chain
            return False
    return network.chain_length > 0
