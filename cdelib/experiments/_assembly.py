"""Building a backbone and a method from settings, the same way for training and for a stored run."""

from collections.abc import Sequence

import torch

from cdelib.methods import Method, Setup
from cdelib.models import PIXELS, NetworkSpec
from cdelib.settings import Options, Settings
from cdelib.training import DTYPES, can_compile_for, choose_precision


def assemble(
    cls: type[Method],
    settings: Settings,
    options: Options,
    spec: NetworkSpec,
    network: torch.nn.Module,
    device: torch.device,
    outputs: Sequence[str],
    objects: Sequence[str],
) -> Method:
    from cdelib.models import cut_backbone  # timm is slow to import

    reads_pixels = cls._task == "images" and spec.family == PIXELS  # with its own network, so nothing is frozen
    fast = settings.fast and not reads_pixels
    backbone = cut_backbone(spec, network.to(device), cls.features, settings.tuned_blocks, fast=fast)
    backbone.precision = DTYPES[choose_precision(settings.precision, device)]
    backbone.checkpointing = settings.checkpointing
    compiles = settings.compile
    if compiles is None:
        compiles = backbone.tuned_count > 1 and can_compile_for(device)
    if compiles:
        backbone.compile_tuned_blocks()

    recipe = settings.model_dump(include={"lr", "backbone_lr", "weight_decay", "optimizer", "schedule"})
    torch.manual_seed(settings.seed)
    method = cls(
        Setup(
            backbone.to(device), options, outputs, objects, settings.opposites or (), **recipe, source=settings.backbone
        )
    )
    return method.to(device)
