"""A run as a measure sees it: its pairs by part, its trained model, and the same model before training."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cdelib.data.media.views import view
from cdelib.files import read_json
from cdelib.messages import CdelibError, progress
from cdelib.methods.base import Batch, Method
from cdelib.models.delta import GlobalDeltaModel, PatchDeltaModel
from cdetools.runs.activations import Activations, batch_size_for, encode, encoding_key
from cdetools.runs.hardware import choose_device, choose_precision, compute_context, describe_hardware
from cdetools.runs.inputs import Inputs, PairInputs
from cdetools.runs.pairs.task import PairTask
from cdetools.runs.plan import Plan
from cdetools.runs.summary import caveats, machine_name
from cdetools.runs.train import run_of
from cdeworld.settings import VERSION, Settings as World
from cdeworld.twins import twins


class MeasuredRun:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self._folder = plan, folder
        self._device = choose_device(plan.settings.device)

    def computing(self) -> AbstractContextManager[None]:
        return compute_context(self._device, self.plan.settings.workers)

    @property
    def setup(self) -> str:
        settings = self.plan.flat_settings()
        hardware = describe_hardware(self._device, choose_precision(settings["precision"], self._device))
        return (
            f"Backbone {settings['backbone']}, profile {settings['profile']}, shift {settings['shift']}"
            f"{caveats(settings)}. Hardware: {machine_name(hardware)}."
        )

    def positions(self, *parts: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.plan.task.parts, parts))

    @cached_property
    def stored(self) -> Any:
        return run_of(self.plan, self._folder)

    @property
    def trained(self) -> Method:
        return self.stored.method

    def inputs(self, method: Method) -> Inputs:
        return self.plan.task.precomputed_inputs(method)


class MeasuredPairRun(MeasuredRun):
    def __init__(self, plan: Plan, folder: Path) -> None:
        super().__init__(plan, folder)
        assert isinstance(plan.task, PairTask)
        self.index, self.pictures, self.pairs = plan.task.index, plan.task.pictures, plan.task.data

    @property
    def test_parts(self) -> list[str]:
        return [part for part in ("iid", "ood") if len(self.positions(part))]

    @cached_property
    def untrained(self) -> Method:
        """As training found it: the pretrained backbone under a random head."""
        return self.plan.new_method(self._device).eval()

    @property
    def encoders(self) -> dict[str, Method]:
        return {"trained": self.trained, "untrained": self.untrained}

    def apply(self, method: Method, function: Callable[[Batch], Tensor], positions: np.ndarray) -> np.ndarray:
        return self.inputs(method).apply(function, positions).numpy()

    def twins(self, positions: np.ndarray) -> PairInputs | None:
        """Each of these pairs, followed by its twins. None unless they come from this version of the world."""
        if self.pairs.kind != "world" or self.pairs.source is None or self.plan.settings.crop:
            return None
        place = Path(self.pairs.source["data"])
        described = read_json((place if place.is_dir() else place.parent) / "world.json")
        if described.get("version") != VERSION:
            return None
        world = World(**{field.name: described[field.name] for field in fields(World)})
        backbone, rows = self.trained.backbone, self.pairs.table.iloc[positions]
        steps = tuple((int(g.removeprefix("scene-")), int(s)) for g, s in zip(rows["group"], rows["step"], strict=True))

        def encoded() -> Activations:
            drawn = (
                image for one in progress(steps, "Rendering twins") for pair in twins(world, *one) for image in pair
            )
            images = [view(Image.fromarray(image), backbone.spec.size) for image in drawn]
            size = batch_size_for(backbone)
            values = torch.cat([encode(backbone, images[at : at + size]) for at in range(0, len(images), size)])
            return Activations(values, torch.arange(len(values)).view(-1, 2))

        key = ("twins", world, steps, encoding_key(backbone), backbone.spec.size)
        return PairInputs(self.plan.task.resources.kept(key, encoded), None, self._device)

    def embed(self, method: Method, positions: np.ndarray) -> np.ndarray:
        return self.apply(method, method.embed, positions)

    def frame_embeddings(self, method: Method, positions: np.ndarray) -> np.ndarray | None:
        """[2, pairs, D]: z before and z after, whose difference is the delta. None where there is no delta model."""
        if not isinstance(model := getattr(method, "model", None), GlobalDeltaModel):
            return None

        def both(batch: Batch) -> Tensor:
            z = torch.stack(model.encode(batch.frames).chunk(2), dim=1)
            if isinstance(model, PatchDeltaModel):
                return z.take_along_dim(model.most_changed(z[:, 1] - z[:, 0])[:, None, :, None], dim=2).mean(dim=2)
            return z

        return self.apply(method, both, positions).transpose(1, 0, 2)

    def chosen_patches(self, positions: np.ndarray) -> np.ndarray:
        """[pairs, k]: those that the trained patch model averages."""
        model = getattr(self.trained, "model", None)
        if not isinstance(model, PatchDeltaModel) or model.backbone.grid is None:
            raise CdelibError(f"Only cde-patch chooses patches, not {self.plan.method.name}.")
        return self.apply(self.trained, lambda b: model.most_changed(model.difference(b.before, b.after)), positions)
