"""Only the patches that the patch model keeps get a gradient, so the search for them needs none."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdelib._util import edits_to
from cdelib.models._backbones import take
from cdelib.models.delta import PatchDeltaModel


def skip_unread_patches(model: Any, frames: Tensor) -> tuple[Any, Tensor, Tensor]:
    """A model and its two inputs that give the outputs and gradients of `model` on `frames` [2B, ...] for less work.

    The model is the same one without its backbone, and the inputs are the features of the top k patches.
    """
    backbone = model.backbone
    if not (backbone.fast and _is_the_papers(model)):
        return model, *frames.chunk(2)  # type: ignore[return-value]
    if backbone.recomputes_cheaply:
        with torch.no_grad():
            places = _search(model, frames if backbone.is_frozen else backbone(frames))
        kept = backbone.patches_at(frames, places)
    else:
        features = backbone(frames)
        kept = take(features, _search(model, features))
    head = copy.copy(model)
    head._modules = model._modules | {"backbone": nn.Identity()}
    return head, *kept.chunk(2)


def _is_the_papers(model: nn.Module) -> bool:
    """A changed model may read other patches, so it runs as it is written."""
    layers = [type(layer) for layer in model.projector.children()]  # type: ignore[union-attr]
    return type(model) is PatchDeltaModel and layers == [nn.Linear, nn.ReLU, nn.Linear] and not edits_to("models/delta")


@torch.no_grad()
def _search(model: Any, features: Tensor) -> Tensor:
    """[2B, k]: the same places for both frames."""
    with model.backbone.mixed_precision():
        before, after = model.projector[:-1](features.float() if features.dtype == torch.float16 else features).chunk(2)
        # The last layer is linear, so subtracting first gives the same deltas for half the work.
        deltas = F.linear(after - before, model.projector[-1].weight)
    return model.most_changed(deltas).repeat(2, 1)
