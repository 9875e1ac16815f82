"""A method's unsupervised first stage. It sees the training images only, and its result is cached."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from cdelib._util import Cache, digest
from cdelib.methods import Batch, Method
from cdelib.training._activations import Activations
from cdelib.training._loop import fit

_PRETRAINING = 1  # raised whenever pre-training changes, which retires the cached weights
_BATCH_SIZE = 16
_STEPS_PER_EPOCH = 50


class _ImageTask:
    def __init__(self, values: Tensor, rows: Tensor, steps: int, device: torch.device) -> None:
        self._values, self._rows, self._device = values, rows, device
        self.steps_per_epoch = min(steps, _STEPS_PER_EPOCH)

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        drawn = rng.integers(len(self._rows), size=(self.steps_per_epoch, _BATCH_SIZE))
        for rows in self._rows[torch.as_tensor(drawn, device=self._rows.device)]:
            yield Batch(self._values.index_select(0, rows).to(self._device))

    def scores(self, method: Method) -> dict[str, float]:
        return {}


def pretrain(stage: Method, frames: Activations, training: Tensor, seed: int, checkpoint: Path) -> str:
    """Train `stage` on the frames of the pairs `training`, and return a name for the result."""
    rows = frames.rows[training].unique()
    images = [frames.keys[row] for row in rows.tolist()]
    key = digest("pretraining", _PRETRAINING, images, stage.options.model_dump(mode="json"), seed)
    cache = Cache()
    if (stored := cache.get(key)) is not None:
        stage.load_state_dict(safetensors.torch.load(bytes(stored)), strict=False)
        return key
    steps = stage.options.pretrain_steps
    task = _ImageTask(frames.values, rows, steps, stage.backbone.mean.device)
    epochs = math.ceil(steps / task.steps_per_epoch)
    result = fit(stage, task, epochs=epochs, seed=seed, checkpoint=checkpoint, select_by=None, title="Pre-training")
    cache.put(key, safetensors.torch.save({name: t.cpu().contiguous() for name, t in result.state.items()}))
    return key
