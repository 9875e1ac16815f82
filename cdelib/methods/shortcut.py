"""A cheaper training step for a delta model. It is taken only where it gives that model's outputs and gradients."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from cdelib.models.backbones import take
from cdelib.models.delta import GlobalDeltaModel, PatchDeltaModel

Route = Callable[[GlobalDeltaModel, Tensor], tuple[GlobalDeltaModel, Tensor]]  # to a model and its frames
_TRIED_PAIRS, _SEARCHED_AT_ONCE = 3, 4


def as_written(model: GlobalDeltaModel, frames: Tensor) -> tuple[GlobalDeltaModel, Tensor]:
    return model, frames


def after_backbone(model: GlobalDeltaModel, frames: Tensor) -> tuple[GlobalDeltaModel, Tensor]:
    """The model without its backbone, and the backbone's features of `frames` [2B, ...].

    The global model is spared a copy of the frames. The patch model gets only its top k patches: no other patch has
    a gradient, so the search for them needs none.
    """
    backbone, head = model.backbone, copy.copy(model)
    head._modules = model._modules | {"backbone": nn.Identity()}
    if not isinstance(head, PatchDeltaModel):
        return head, backbone(frames)
    with torch.set_grad_enabled(not backbone.recomputes_cheaply):
        features = backbone(frames)
    with torch.no_grad(), backbone.mixed_precision():
        size = _SEARCHED_AT_ONCE if features.is_cpu else len(features)  # a few pairs stay in the processor's cache
        some = zip(*(side.split(size) for side in features.chunk(2)), strict=True)
        places = torch.cat([head.most_changed(head.difference(*pairs)) for pairs in some]).repeat(2, 1)
    return head, backbone.patches_at(frames, places) if backbone.recomputes_cheaply else take(features, places)


def cheapest_route(model: GlobalDeltaModel, frames: Tensor) -> Route:
    """Try both routes on a few pairs. A subclass, a hook or an edit can make them differ."""
    if not isinstance(model, GlobalDeltaModel) or not model.backbone.fast:
        return as_written
    few, precision = torch.cat([side[:_TRIED_PAIRS] for side in frames.chunk(2)]), model.backbone.precision
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        model.backbone.precision = torch.float32  # so that rounding hides no difference, and makes none
        with torch.random.fork_rng(devices=[few.device] if few.is_cuda else []):
            both = list(
                zip(*(_outputs_and_gradients(model, route, few) for route in (as_written, after_backbone)), strict=True)
            )
        largest = max(plain.norm() for plain, _ in both)
        same = all((plain - quick).norm() <= 1e-3 * plain.norm() + 1e-6 * largest for plain, quick in both)
        return after_backbone if same else as_written
    except Exception:  # whatever stops the shortcut rules it out. A fault of the model itself shows in its step.
        return as_written
    finally:
        model.backbone.precision = precision
        for buffer, saved in buffers:
            buffer.copy_(saved)


def _outputs_and_gradients(model: GlobalDeltaModel, route: Route, frames: Tensor) -> list[Tensor]:
    head, inputs = route(model, frames)
    outputs, weights = head(*inputs.chunk(2)), [weight for weight in model.parameters() if weight.requires_grad]
    total = torch.stack([one.square().sum() for one in outputs]).sum()
    return [*outputs, *torch.autograd.grad(total, weights, materialize_grads=True)]
