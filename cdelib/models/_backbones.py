"""A pretrained network cut in two: frozen blocks whose output is cached, and the tuned blocks after them."""

import copy
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Literal, Self

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cdelib._errors import CdelibError
from cdelib.models import _last_block, _vision_language
from cdelib.models._networks import PIXELS, Blueprint

Features = Literal["global", "patches"]
TunedBlocks = int | Literal["all"]


class Backbone(nn.Module):
    """`self(self.frozen(pixels))` gives features: [B, width] if global, else [B, patches, width].

    This class is the plain path, which suits any network: with nothing tuned the features are cached, and
    otherwise every step runs the whole network from the pixels. Subclasses know where to cut theirs.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, blueprint: Blueprint, network: Any, features: Features, tuned: TunedBlocks, fast: bool):
        super().__init__()
        self.blueprint, self.features, self.fast = blueprint, features, fast
        self.network = network
        self.precision = torch.float32
        self.checkpointing = False
        self.register_buffer("mean", 255 * torch.tensor(blueprint.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(blueprint.std).view(3, 1, 1), persistent=False)

        blocks = self._blocks()
        if tuned != "all" and tuned > len(blocks):
            raise CdelibError(
                f"tuned_blocks is {tuned}, but {blueprint.architecture} has {len(blocks)} blocks that can be tuned "
                f"one by one. Choose from 0 to {len(blocks)}, or 'all'."
            )
        self.tunes_all = tuned == "all" or 0 < tuned == len(blocks)
        self.tuned_count = len(blocks) if tuned == "all" else tuned
        self.frozen_count = len(blocks) - self.tuned_count
        self.is_frozen = not self.tunes_all and self.tuned_count == 0
        self._tuned_names = self._names_from(network if self.tunes_all else blocks[-1 * self.tuned_count :])
        self._take_own_copy()
        self.width, self.grid = self._measure()

    @property
    def cut(self) -> str | None:
        """Names what `frozen` returns, for the cache's key. None when that is the pixels themselves."""
        return self.features if self.fast and self.is_frozen else None

    def frozen(self, pixels: Tensor) -> Tensor:
        """From bytes [B, H, W, 3] to whatever no training step can change."""
        if self.cut is None:
            return pixels
        with torch.no_grad(), self._autocast(self.precision):
            return self._until_cut(self._normalised(pixels)).to(self.precision)

    def forward(self, activations: Tensor) -> Tensor:
        if self.cut is None:
            with self.mixed_precision():
                return self._whole(self._normalised(activations)).float()
        return activations.float() if self.is_frozen else self._after_cut(activations.float())

    def patches_at(self, activations: Tensor, places: Tensor) -> Tensor:
        """The features of the patches `places` [B, k] alone."""
        return take(activations, places).float() if self.cut == "patches" else take(self(activations), places)

    @property
    def recomputes_cheaply(self) -> bool:
        """Whether `patches_at` costs much less than a whole pass."""
        return self.cut == "patches"

    def mixed_precision(self) -> AbstractContextManager[Any]:
        """For work that may need gradients, which would underflow in fp16."""
        return self._autocast(torch.float32 if self.precision == torch.float16 else self.precision)

    def train(self, mode: bool = True) -> Self:
        """Frozen layers stay in evaluation mode, so their batch statistics never move."""
        self.training = mode
        for name, module in self.network.named_modules():
            module.training = mode and name in self._tuned_names
        return self

    def is_tuned(self, state_name: str) -> bool:
        """Whether training can change this entry of the network's state."""
        return state_name.rpartition(".")[0] in self._tuned_names

    def _blocks(self) -> list[nn.Module]:
        for name in ("blocks", "stages", "layers", "features"):
            if isinstance(group := getattr(self.network, name, None), nn.Sequential | nn.ModuleList):
                return [block for block in group if _has_parameters(block)]
        return []

    def _until_cut(self, images: Tensor) -> Tensor:
        return self._whole(images)

    def _after_cut(self, activations: Tensor) -> Tensor:
        raise NotImplementedError

    def _whole(self, images: Tensor) -> Tensor:
        return self._read_out(self._feature_map(images))

    def _feature_map(self, images: Tensor) -> Tensor:
        if self.blueprint.family == "timm":
            return self.network.forward_features(images)
        if self.blueprint.family == PIXELS:
            return images
        return _vision_language.features(self.blueprint.family, self.network, images)

    def _read_out(self, output: Tensor) -> Tensor:
        if output.ndim == 4:
            output = self._channels_last(output).flatten(1, 2)
        elif self.features == "global" and getattr(self.network, "cls_token", None) is not None:
            return output[:, 0]
        else:  # the class token and any register tokens are no patches
            output = output[:, getattr(self.network, "num_prefix_tokens", 0) :]
        return output.float().mean(dim=1) if self.features == "global" else output

    def _channels_last(self, maps: Tensor) -> Tensor:
        return maps if getattr(self.network, "output_fmt", None) == "NHWC" else maps.permute(0, 2, 3, 1)

    def _normalised(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2) - self.mean) / self.std

    def _autocast(self, dtype: torch.dtype) -> AbstractContextManager[Any]:
        return torch.autocast(self.mean.device.type, dtype, enabled=dtype != torch.float32)

    def _run(self, layers: Iterable[nn.Module], values: Tensor) -> Tensor:
        for layer in layers:
            recompute = self.checkpointing and torch.is_grad_enabled()
            values = checkpoint(layer, values, use_reentrant=False) if recompute else layer(values)
        return values

    def _names_from(self, tuned: nn.Module | list[nn.Module]) -> frozenset[str]:
        """The modules from the first tuned block to the network's end."""
        if self.is_frozen:
            return frozenset()
        first = tuned if isinstance(tuned, nn.Module) else tuned[0]
        names, modules = zip(*self.network.named_modules(), strict=True)
        return frozenset(names[modules.index(first) :])

    def _take_own_copy(self) -> None:
        """Copy the tuned tensors and share the frozen ones with the pretrained network."""
        shared = {id(tensor): tensor for name, tensor in self.network.named_parameters() if not self.is_tuned(name)}
        self.network = copy.deepcopy(self.network, shared)
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(self.is_tuned(name))
        self.eval()

    def _measure(self) -> tuple[int, tuple[int, int] | None]:
        """The features' width, and the rows and columns of patches where they form a grid."""
        try:
            with torch.no_grad():
                output = self._feature_map(blank_images(self.network, self.blueprint))
        except (RuntimeError, AssertionError, ValueError) as error:
            height, width = self.blueprint.size
            raise CdelibError(
                f"{self.blueprint.architecture} cannot take images of {height}x{width} pixels. "
                "Set image_size to the size that it was trained on."
            ) from error
        if output.ndim == 4:
            _, rows, columns, width = self._channels_last(output).shape
            return width, (rows, columns)
        return output.shape[-1], getattr(getattr(self.network, "patch_embed", None), "grid_size", None)


class TransformerBackbone(Backbone):
    """timm's Vision Transformer. Its last block is computed only at the tokens that are read."""

    @property
    def cut(self) -> str | None:
        return super().cut if self.is_frozen or self.tunes_all else f"block {self.frozen_count}"

    def forward(self, activations: Tensor) -> Tensor:
        return super().forward(activations) if self.is_frozen else self._finish(self._before_last(activations))

    def patches_at(self, activations: Tensor, places: Tensor) -> Tensor:
        if self.is_frozen or not self._has_shortcut:
            return super().patches_at(activations, places)
        tokens = self._before_last(activations)
        return self._last_at(tokens, take(tokens, places + self.network.num_prefix_tokens))

    @property
    def recomputes_cheaply(self) -> bool:
        return self.is_frozen or (self.tuned_count == 1 and self._has_shortcut)

    @property
    def _has_shortcut(self) -> bool:
        return _last_block.is_plain(self.network.blocks[-1])

    def _stem(self, images: Tensor) -> Tensor:
        network = self.network
        return network.norm_pre(network.patch_drop(network._pos_embed(network.patch_embed(images))))

    def _until_cut(self, images: Tensor) -> Tensor:
        blocks = self.network.blocks
        if self.is_frozen:
            return self._finish(self._run(blocks[:-1], self._stem(images)))
        return self._run(blocks[: self.frozen_count], self._stem(images))

    def _before_last(self, activations: Tensor) -> Tensor:
        with self.mixed_precision():
            tokens = self._stem(self._normalised(activations)) if self.tunes_all else activations.float()
            return self._run(self.network.blocks[self.frozen_count : -1], tokens).float()

    def _finish(self, tokens: Tensor) -> Tensor:
        if self.features == "global" and self.network.cls_token is not None and self._has_shortcut:
            return self._last_at(tokens, tokens[:, :1])[:, 0]
        with self.mixed_precision():
            return self._read_out(self.network.norm(self._run(self.network.blocks[-1:], tokens))).float()

    def _last_at(self, tokens: Tensor, queries: Tensor) -> Tensor:
        return self.network.norm(_last_block.block_at(self.network.blocks[-1], tokens, queries))

    def _measure(self) -> tuple[int, tuple[int, int] | None]:
        return self.network.embed_dim, self.network.patch_embed.grid_size


class ChainBackbone(Backbone):
    """A network that is a plain sequence of layers, as most CNNs are. It is cut before its first tuned block."""

    @property
    def cut(self) -> str | None:
        if not self.fast or self.is_frozen or self.tunes_all:
            return super().cut
        return f"block {self.frozen_count}"

    def _blocks(self) -> list[nn.Module]:
        grouped = [child for child in self.network.children() if isinstance(child, nn.Sequential)]
        in_groups = {id(layer) for group in grouped for layer in group if list(layer.children())}
        return [layer for layer in self._chain() if id(layer) in in_groups and _has_parameters(layer)]

    def _chain(self) -> list[nn.Module]:
        return _layers(self.network)[: self.network.chain_length]

    def _first_tuned(self) -> int:
        return self._chain().index(self._blocks()[self.frozen_count])

    def _until_cut(self, images: Tensor) -> Tensor:
        return self._whole(images) if self.is_frozen else self._run(self._chain()[: self._first_tuned()], images)

    def _after_cut(self, activations: Tensor) -> Tensor:
        with self.mixed_precision():
            return self._read_out(self._run(self._chain()[self._first_tuned() :], activations)).float()


def cut_backbone(
    blueprint: Blueprint, network: Any, features: Features, tuned: TunedBlocks, *, fast: bool = True
) -> Backbone:
    """A backbone with its own copy of the tuned blocks, so that `network` can serve further runs."""
    kind = Backbone
    if type(network) is VisionTransformer:
        kind = TransformerBackbone if fast else Backbone
    elif blueprint.family == "timm" and _find_chain(network, blueprint):
        kind = ChainBackbone
    return kind(blueprint, network, features, tuned, fast)


def take(tokens: Tensor, places: Tensor) -> Tensor:
    """From [B, N, D] and [B, k] to [B, k, D]."""
    return tokens.gather(1, places[..., None].expand(-1, -1, tokens.shape[-1]))


def blank_images(network: nn.Module, blueprint: Blueprint) -> Tensor:
    device = next(network.parameters(), torch.empty(0)).device
    height, width = blueprint.size
    return torch.linspace(-1, 1, 3 * height * width, device=device).view(1, 3, height, width)


def _has_parameters(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def _layers(network: nn.Module) -> list[nn.Module]:
    nested = (list(child) if isinstance(child, nn.Sequential) else [child] for child in network.children())
    return [layer for layers in nested for layer in layers]


@torch.no_grad()
def _find_chain(network: Any, blueprint: Blueprint) -> bool:
    """Try whether running the network's layers in order gives its features, and note how many it takes."""
    if not hasattr(network, "chain_length"):
        network.chain_length = 0
        values = blank_images(network, blueprint)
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
