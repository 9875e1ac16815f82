"""Running a delta model on cached frames without wasted work. The outputs and gradients stay the same."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdelib._util import edits_to
from cdelib.models._backbones import take
from cdelib.models.delta import GlobalDeltaModel, PatchDeltaModel


def with_backbone_applied(model: Any, frames: Tensor) -> tuple[Any, Tensor, Tensor]:
    """The model without its backbone, and the two inputs on which that equals `model` on `frames` [2B, ...].

    The global model is spared a copy of the frames. The patch model gets only its top k patches: no other patch has
    a gradient, so the search for them needs none.
    """
    if not (_is_the_papers(model) and (backbone := model.backbone).fast):
        return model, *frames.chunk(2)  # type: ignore[return-value]
    if type(model) is GlobalDeltaModel:
        kept = backbone(frames)
    elif backbone.recomputes_cheaply:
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
    """A changed model may read its frames in another way, so it runs as it is written."""
    if type(model) not in (GlobalDeltaModel, PatchDeltaModel) or edits_to("models/delta"):
        return False
    layers = [type(layer) for layer in model.projector.children()]  # type: ignore[union-attr]
    return layers == [nn.Linear, nn.ReLU, nn.Linear]


@torch.no_grad()
def _search(model: Any, features: Tensor) -> Tensor:
    """[2B, k]: the same places for both frames."""
    with model.backbone.mixed_precision():
        before, after = model.projector[:-1](features.float() if features.dtype == torch.float16 else features).chunk(2)
        # The last layer is linear, so subtracting first gives the same deltas for half the work.
        deltas = F.linear(after - before, model.projector[-1].weight)
    return model.most_changed(deltas).repeat(2, 1)
