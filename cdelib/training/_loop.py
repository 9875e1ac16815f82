"""The one training loop. It knows nothing of pairs: the task supplies the batches and the scores."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from cdelib._util import CdelibError, progress, say
from cdelib.methods import Method
from cdelib.training._checkpoint import load_state, save_state

SECONDS_BETWEEN_CHECKPOINTS = 10.0


class DivergedError(CdelibError):
    """Training reached a loss or a weight that is not finite. Resuming would only reach it again."""


class Task(Protocol):
    steps_per_epoch: int

    def batches(self, rng: np.random.Generator) -> Iterator[Any]: ...

    def scores(self, method: Method) -> dict[str, float]:
        """What is watched after each epoch, by name. Higher is better."""


@dataclass
class Fit:
    history: list[dict[str, float]] = field(default_factory=list)  # the losses and scores of each epoch
    epoch: int = 0  # the chosen one, from 1
    state: dict[str, Tensor] = field(default_factory=dict)  # the learned weights at that epoch


def fit(
    method: Method,
    task: Task,
    *,
    epochs: int,
    seed: int,
    checkpoint: Path,
    select_by: str | None,
    stop_after: int | None = None,
    title: str = "Training",
) -> Fit:
    """Train, and leave `method` at the epoch with the best score `select_by`, or else at the last one."""
    result = _resume(method, checkpoint)
    last, steps = stop_after or epochs, task.steps_per_epoch
    save_at = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    with progress(None, title, total=last * steps, initial=len(result.history) * steps, unit="step") as bar:
        for epoch in range(len(result.history), last):
            # Each epoch has its own random streams, so resuming needs no random state.
            rng = np.random.default_rng([seed, epoch])
            torch.manual_seed(int(rng.integers(2**63)))
            method.train()
            logged: dict[str, list[Tensor]] = defaultdict(list)
            for step, batch in enumerate(task.batches(rng)):
                method._schedule((epoch * steps + step) / (epochs * steps))
                for name, value in (method.update(batch) or {}).items():
                    logged[name].append(torch.as_tensor(value).detach().float())  # read only after the epoch
                bar.update()
            losses = {name: torch.stack(values).mean().item() for name, values in logged.items()}
            _refuse_non_finite(method, losses, epoch + 1)
            scores = task.scores(method.eval())
            result.history.append(losses | scores)
            bar.set_postfix({name: f"{value:.3f}" for name, value in scores.items()}, refresh=False)

            if select_by is None or scores[select_by] >= max(past[select_by] for past in result.history):
                result.epoch = epoch + 1
                result.state = {name: tensor.clone() for name, tensor in method._learned_state().items()}
            if (now := time.monotonic()) >= save_at:
                _save(method, result, checkpoint)
                # A large model is saved less often, so that saving stays a few percent of the time.
                save_at = now + SECONDS_BETWEEN_CHECKPOINTS * max(1, 3 * (time.monotonic() - now))
    method.load_state_dict(result.state, strict=False)
    method.eval()
    return result


def _refuse_non_finite(method: Method, losses: dict[str, float], epoch: int) -> None:
    broken = [f"{name} is {value}" for name, value in losses.items() if not math.isfinite(value)]
    if not broken and not all(p.sum().isfinite() for p in method.parameters() if p.requires_grad):
        broken = ["the weights are not finite"]
    if broken:
        raise DivergedError(
            f"Training stopped in epoch {epoch} on a non-finite loss ({', '.join(broken)}). "
            "Lower lr or the loss weights, or use --precision fp32."
        )


def _save(method: Method, result: Fit, checkpoint: Path) -> None:
    optimizers = {name: optimizer.state_dict() for name, optimizer in method._optimizers().items()}
    save_state(checkpoint, {"fit": vars(result), "weights": method._learned_state(), "optimizers": optimizers})


def _resume(method: Method, checkpoint: Path) -> Fit:
    if (saved := load_state(checkpoint)) is None:
        return Fit()
    method.load_state_dict(saved["weights"], strict=False)
    for name, optimizer in method._optimizers().items():
        optimizer.load_state_dict(saved["optimizers"][name])
    say(f"Resuming after epoch {len(saved['fit']['history'])}.")
    return Fit(**saved["fit"])
