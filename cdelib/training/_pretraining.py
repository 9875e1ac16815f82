"""A method's unsupervised first stage. It sees the training images only, and its result is cached."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from cdelib._util import RUN_CODE, Cache, digest, edits_to
from cdelib.methods import Batch, Method
from cdelib.training._activations import Activations
from cdelib.training._loop import Epochs, fit

_PRETRAINING = 1  # raised whenever pre-training changes, which retires the cached weights
_BATCH_SIZE = 16
_STEPS_PER_EPOCH = 50


def pretrain(stage: Method, steps: int, frames: Activations, rows: Tensor, seed: int, checkpoint: Path) -> None:
    """Train `stage` on the distinct frames among `rows`."""
    rows, cache = rows.unique(), Cache()
    images = [frames.keys[row] for row in rows.tolist()]
    key = digest(
        "pretraining", _PRETRAINING, images, steps, stage.options.model_dump(mode="json"), seed, edits_to(*RUN_CODE)
    )
    if (stored := cache.get(key)) is not None:
        stage._load_learned_state(safetensors.torch.load(bytes(stored)))
        return
    per_epoch = min(steps, _STEPS_PER_EPOCH)

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        for drawn in rows[torch.as_tensor(rng.integers(len(rows), size=(per_epoch, _BATCH_SIZE)), device=rows.device)]:
            yield Batch(frames.values.index_select(0, drawn).to(stage.backbone.mean.device))

    epochs = Epochs(math.ceil(steps / per_epoch), per_epoch, batches)
    result = fit(stage, epochs, seed=seed, checkpoint=checkpoint, title="Pre-training")
    stage.zero_grad()
    cache.put(key, safetensors.torch.save({name: t.cpu().contiguous() for name, t in result.state.items()}))
