"""Predicting an image's label in several environments, as a task for the training loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdelib.analysis import is_right
from cdelib.data import Samples
from cdelib.methods import ImageBatch, Method
from cdelib.training import Activations

_IMAGES_AT_ONCE = 128
_MOST_ROUNDS = 5  # a fixed number of steps is cut into rounds, after each of which the validation data is scored


@dataclass(frozen=True)
class Scale:
    """Continuous labels are learnt in units of their spread in training."""

    centre: list[float]
    spread: list[float]

    @classmethod
    def of(cls, label: np.ndarray) -> "Scale":
        spread = label.std(axis=0, dtype=float)
        return cls(label.mean(axis=0, dtype=float).tolist(), np.where(spread > 0, spread, 1).tolist())

    def answers(self, output: Tensor) -> np.ndarray:
        return output.double().numpy() * self.spread + self.centre


def answers_of(output: Tensor, scale: Scale | None) -> np.ndarray:
    return scale.answers(output) if scale else output.argmax(dim=1).numpy()


@torch.no_grad()
def for_each(
    function: Callable[[ImageBatch], Tensor], inputs: Activations, rows: Tensor, device: torch.device
) -> Tensor:
    chunks = rows.to(inputs.values.device).split(_IMAGES_AT_ONCE)
    return torch.cat([function(ImageBatch(inputs.values[chunk].to(device))).float().cpu() for chunk in chunks])


class ImageTask:
    def __init__(
        self,
        samples: Samples,
        inputs: Activations,
        scale: Scale | None,
        *,
        batch_size: int,
        steps: int | None,
        tolerance: float | None,
        watched: tuple[str, ...],
        device: torch.device,
    ) -> None:
        self._samples, self._inputs, self._scale, self._device = samples, inputs, scale, device
        self._tolerance = tolerance
        labels = torch.from_numpy((samples.labels - scale.centre) / scale.spread).float() if scale else samples.labels
        self._labels = torch.as_tensor(labels)
        training = samples.split.positions("train")
        self._pools = [training[samples.environment[training] == at] for at in np.unique(samples.environment[training])]
        self._each = max(2, round(batch_size / len(self._pools)))
        self._watched = {part: found for part in watched if len(found := samples.split.positions(part))}
        self.rounds = steps and max(count for count in range(1, _MOST_ROUNDS + 1) if steps % count == 0)
        self.steps_per_epoch = steps // self.rounds if steps and self.rounds else max(1, len(training) // batch_size)

    def batches(self, rng: np.random.Generator) -> Iterator[ImageBatch]:
        """As many samples from each environment, so a small one is repeated."""
        needed = self.steps_per_epoch * self._each
        orders = [np.concatenate([rng.permutation(p) for _ in range(-(-needed // len(p)))]) for p in self._pools]
        for positions in torch.from_numpy(np.stack([order[:needed] for order in orders])).split(self._each, dim=1):
            rows = self._inputs.rows[positions.to(self._inputs.rows.device)].flatten()
            yield ImageBatch(self._inputs.values[rows].to(self._device), self._labels[positions].to(self._device))

    def scores(self, method: Method) -> dict[str, float]:
        found = {}
        for part, positions in self._watched.items():
            output = for_each(method.predict, self._inputs, self._inputs.rows[positions, 0], self._device)  # type: ignore[arg-type]
            answers, label = answers_of(output, self._scale), self._samples.label[positions]
            found[part] = float(is_right(answers, label, self._tolerance, self._samples.point_size).mean())
        return found
