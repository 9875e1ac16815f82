"""The backbone of an open model: a pretrained network by its name, or the user's own module."""

import os
from typing import Any, Self

from torch import Tensor, nn

from cdelib._util import CdelibError
from cdelib.models._backbones import Backbone, Features, TunedBlocks
from cdelib.models._networks import NetworkSpec, pretrained
from cdelib.settings import Settings, validated


def load_backbone(given: str | nn.Module, features: Features, image_size: Any, tuned: TunedBlocks | None) -> Backbone:
    if isinstance(given, Backbone):
        return given
    checked = validated(Settings, {"image_size": image_size, "tuned_blocks": 1 if tuned is None else tuned}, "argument")
    if isinstance(given, nn.Module):
        config = getattr(given, "pretrained_cfg", {})  # timm's networks say how they want their input
        statistics = {name: config[name] for name in ("mean", "std") if name in config}
        spec = NetworkSpec("module", type(given).__name__, {}, checked.image_size, **statistics)
        if tuned is None:
            return _UntouchedModule(spec, given, features, "all", fast=False).train()
        return _Module(spec, given, features, checked.tuned_blocks, fast=False).train()
    if not isinstance(given, str | os.PathLike):
        raise CdelibError(f"backbone must be a name or an nn.Module, not {type(given).__name__}.")
    from cdelib.models._fast.cut import cut_backbone  # timm is slow to import

    network = pretrained(os.fspath(given), None, checked.image_size)
    return cut_backbone(*network, features, checked.tuned_blocks, fast=False).train()


class _Module(Backbone):
    """Uses the module itself, so that its owner's references and hooks see the training."""

    def _copy_tuned(self) -> None:
        pass

    def _feature_map(self, images: Tensor) -> Tensor:
        output = getattr(self.network, "forward_features", self.network)(images)
        output = getattr(output, "last_hidden_state", output)  # as transformers' models answer
        if not isinstance(output, Tensor) or not 2 <= output.ndim <= 4:
            raise CdelibError(
                f"{self.spec.architecture} must return one tensor: [B, width], [B, tokens, width] or "
                "[B, width, rows, columns]. Wrap it in a module that does."
            )
        return output[:, None] if output.ndim == 2 else output


class _UntouchedModule(_Module):
    """Leaves it to the module's owner which parameters train."""

    def _freeze(self) -> None:
        pass

    def train(self, mode: bool = True) -> Self:
        return nn.Module.train(self, mode)
