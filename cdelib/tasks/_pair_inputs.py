"""Naming the action in a pair, as a task for the training loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cdelib._util import CdelibError, rows_named
from cdelib.data import PairIndex, PairViews, Split
from cdelib.methods import Batch, Method
from cdelib.training import Activations, allocate, mask_shares

_PAIRS_AT_ONCE = 64


@dataclass(frozen=True)
class PairInputs:
    """All that a method may see of the pairs when it predicts."""

    frames: Activations
    masks: Activations | None
    device: torch.device

    def batch(self, positions: Tensor) -> Batch:
        masks = self.masks.frames(positions).to(self.device) if self.masks else None
        return Batch(self.frames.frames(positions).to(self.device), masks=masks)

    def indices(self, positions: np.ndarray) -> Tensor:
        return torch.as_tensor(positions, device=self.frames.rows.device)

    @torch.no_grad()
    def apply(self, function: Callable[[Batch], Tensor], positions: np.ndarray) -> Tensor:
        chunks = self.indices(positions).split(_PAIRS_AT_ONCE)
        return torch.cat([function(self.batch(chunk)).float() for chunk in chunks]).cpu()

    @torch.no_grad()
    def fixed_by(self, method: Method) -> "PairInputs":
        """The inputs after the part of `method` that training does not change."""
        if type(method)._fixed is Method._fixed:
            return self
        count = len(self.frames.rows)
        values = None
        for chunk in self.indices(np.arange(count)).split(_PAIRS_AT_ONCE):
            fixed = method.eval()._fixed(self.batch(chunk).frames).cpu()
            values = allocate((2 * count, *fixed.shape[1:]), fixed.dtype) if values is None else values
            values[torch.cat([chunk, chunk + count]).cpu()] = fixed
        assert values is not None
        frames = Activations(values, torch.arange(2 * count).view(2, count).T)
        return replace(self, frames=frames.resident_on(self.device))


class LabelledBatches(Sequence[Batch]):
    """Some pairs with their labels, in batches that are made when they are read."""

    def __init__(self, inputs: PairInputs, index: PairIndex, positions: np.ndarray) -> None:
        self._inputs, self._labels = inputs, np.stack([index.action, index.object])
        self._chunks = [positions[at : at + _PAIRS_AT_ONCE] for at in range(0, len(positions), _PAIRS_AT_ONCE)]

    def __len__(self) -> int:
        return len(self._chunks)

    def __getitem__(self, index: Any) -> Any:
        chunk, inputs = self._chunks[index], self._inputs
        action, thing = torch.tensor(self._labels[:, chunk], device=inputs.device)
        return replace(inputs.batch(inputs.indices(chunk)), action=action, object=thing)


def masks_for(method: type[Method], pictures: PairViews, grid: tuple[int, int] | None) -> Activations | None:
    if "masks" not in method.needs:
        return None
    pairs = pictures.pairs
    lacking = [row for row, masks in zip(pairs.table.index, pairs._masks or (), strict=False) if masks is None]
    if pairs._masks is None or lacking:
        where = f", and {rows_named(lacking)} has none" if lacking else ""
        raise CdelibError(f"This method needs the object's masks{where}. Fill the columns before_mask and after_mask.")
    if grid is None:
        raise CdelibError("This method needs a backbone whose features form a grid, such as a ViT or a CNN.")
    return mask_shares(pictures, grid)


class PairTask:
    def __init__(
        self,
        inputs: PairInputs,
        action: np.ndarray,
        thing: np.ndarray,
        split: Split,
        batch_size: int,
        watched: tuple[str, ...],
    ) -> None:
        """`watched` names the only parts of the split that are scored during training."""
        self._inputs, self._action = inputs, action
        self._labels = inputs.indices(np.stack([action, thing]))
        self._training = split.positions("train")
        self._watched = {part: found for part in watched if len(found := split.positions(part))}
        self._batch_size = min(batch_size, len(self._training))
        # Whole batches only: a small last one would change the contrastive loss. Shuffling varies who sits out.
        self.steps_per_epoch = len(self._training) // self._batch_size

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        order = rng.permutation(self._training)[: self.steps_per_epoch * self._batch_size]
        for positions in self._inputs.indices(order).split(self._batch_size):
            action, thing = self._labels[:, positions].to(self._inputs.device)
            yield replace(self._inputs.batch(positions), action=action, object=thing)

    def scores(self, method: Method) -> dict[str, float]:
        return {
            part: float(np.mean(self._inputs.apply(method.predict, found).argmax(1).numpy() == self._action[found]))
            for part, found in self._watched.items()
        }
