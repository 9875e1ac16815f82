"""cde-plus-1: one reader for what changed and one for where, on aligned features."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib.methods.base import Batch, Setup
from cdetools.plus.base import ChangeReader
from cdetools.plus.change import Change

_RIDGE = 2.0
_MIXES = (4.0, 0.0, 2.0, 8.0, 16.0, 32.0, 64.0)  # of the layout's scores into the logits; the first is the default
_SPARED_ACCURACY = 0.02
_SCALES = torch.logspace(-2, 1, 61)


class FirstPlus(ChangeReader):
    layout_weights: Tensor
    mix: Tensor
    scale: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.register_buffer("layout_weights", torch.zeros(self.finder.layout_width, len(self.actions)))
        self.register_buffer("mix", torch.tensor(_MIXES[0] * self.options.layout))
        self.register_buffer("scale", torch.tensor(1.0))

    def predict(self, batch: Batch) -> Tensor:
        what, where = self._scores(batch)
        return self.scale * (what + self.mix * where)

    def _scores(self, batch: Batch) -> tuple[Tensor, Tensor]:
        change = self.finder.unpacked(batch.frames)
        return self.classifier(self._read(change)[0]), change.layout @ self.layout_weights

    def _maps(self, change: Change) -> list[Tensor]:
        return [(self.mix / 8).sqrt() * change.layout]

    def _fit_readers(
        self, training: Sequence[Batch], validation: Sequence[Batch], previous: Mapping[str, Any]
    ) -> dict[str, Any]:
        for name, value in previous.get("calibration", {}).items():
            self.get_buffer(name).fill_(value)
        if self.options.layout:
            self._solve_layout(training)
        if not validation:
            return {}
        self._calibrate(validation)
        return {"calibration": {"mix": self.mix.item(), "scale": self.scale.item()}}

    def _solve_layout(self, training: Sequence[Batch]) -> None:
        """Ridge regression. Being linear in the change, it cannot use what stands beside the change."""
        gram, moments = _RIDGE * torch.eye(len(self.layout_weights), device=self.mix.device), 0 * self.layout_weights
        for batch in training:
            layout, targets = self.finder.unpacked(batch.frames).layout, self._targets(batch.action)
            gram.addmm_(layout.T, layout * targets.abs().sum(dim=1, keepdim=True))
            moments.addmm_(layout.T, targets)
        self.layout_weights.copy_(torch.cholesky_solve(moments.cpu(), torch.linalg.cholesky(gram.cpu())))

    def _actions_are_tied_to_objects(self) -> bool:
        """Whether training shows most actions on one object only, although there are several objects."""
        shown = self.cell_sizes[:, :-1] > 0
        return bool(shown.any(dim=0).sum() > 1 and (shown.sum(dim=1) == 1).sum() > shown.any(dim=1).sum() / 2)

    def _calibrate(self, validation: Sequence[Batch]) -> None:
        """The mix and the temperature with the least cross-entropy."""
        what, where = (torch.cat(part) for part in zip(*map(self._scores, validation), strict=True))
        action = torch.cat([batch.action for batch in validation])
        # As if one more pair had been answered wrongly, so that a faultless validation set does not yield certainty.
        smoothing = 1 / (len(action) + 1)
        mixes: Sequence[float] = _MIXES if self.options.layout else (0.0,)
        if self._actions_are_tied_to_objects():
            # Validation then cannot show that the first reader leans on the object, so trust the layout as far as
            # accuracy allows.
            scores = {mix: ((what + mix * where).argmax(dim=1) == action).float().mean().item() for mix in mixes}
            mixes = (max(mix for mix, score in scores.items() if score >= max(scores.values()) - _SPARED_ACCURACY),)
        tries = [(mix, scale) for mix in mixes for scale in _SCALES.tolist()]
        losses = [
            F.cross_entropy(scale * (what + mix * where), action, label_smoothing=smoothing) for mix, scale in tries
        ]
        mix, scale = tries[int(torch.stack(losses).argmin())]
        self.mix.fill_(mix)
        self.scale.fill_(scale)
