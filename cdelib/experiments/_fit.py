"""Fitting a plan's method on one split."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cdelib._util import CdelibError, CdelibWarning
from cdelib.data import Split
from cdelib.experiments._plan import Plan
from cdelib.methods import Batch, Method
from cdelib.tasks import FitResult, Inputs, LabelledBatches, Task
from cdelib.training import Callback, DivergedError, fit, optimizer_warnings, pretrain

FINAL = "final"
SELECTED_BY = {"validation": "val", "held-out-objects": "val", "oracle": "ood", "last": None}


def fit_split(
    plan: Plan,
    split: Split,
    name: str,
    device: torch.device,
    work: Path,
    *,
    like: FitResult | None = None,
    callback: Callback | None = None,
    with_controls: bool = False,
) -> tuple[Method, FitResult]:
    """`name` names its checkpoints in `work`. `like` is an earlier fit whose schedule and chosen epoch it repeats."""
    task, settings, method = plan.task, plan.settings, plan.new_method(device)
    controls = task.controls(method, split) if with_controls else {}
    pretraining = work / f"pretraining-{name}.safetensors"
    context = _Context(task, method, split, task.inputs(method), pretraining, like.extras if like else {})
    method.on_train_start(context)
    context.inputs = inputs = task.precomputed_inputs(method)
    _refuse_misshapen(plan, inputs.apply(method.eval().predict, split.positions("train")[:2]))

    def score(method: Method) -> dict[str, float]:
        watched = {part: found for part in task.watched if len(found := split.positions(part))}
        return {part: task.accuracy(inputs.apply(method.predict, found), found) for part, found in watched.items()}

    epochs = task.epochs(inputs.for_training(method, split.positions("train")), split)
    fitted = fit(
        method,
        epochs._replace(number=len(like.history)) if like else epochs,
        seed=settings.seed,
        checkpoint=work / f"checkpoint-{name}.safetensors",
        score=score,
        select_by=None if name == FINAL else SELECTED_BY[settings.selection],
        first_of_ties=settings.protocol == "benchmark",
        stop_after=like.epoch if like else None,
        callback=callback and (lambda event: callback(event | {"fit": name})),
        title=f"Training ({name})" if settings.final_fit else "Training",
    )
    for message in optimizer_warnings(method):
        context.warn(message)
    extras = {key: _as_json(value) for key, value in (method.on_train_end(context) or {}).items()}

    result = FitResult(torch.empty(0), fitted.history, fitted.epoch, context.warnings, extras, controls)
    task.test(method.eval(), split, result, lambda: plan.new_method(device))
    if not result.logits.isfinite().all():
        raise DivergedError("The trained model gives non-finite answers. Lower lr, or use --precision fp32.")
    return method, result


@dataclass
class _Context:
    """The `TrainContext` of one fit."""

    task: Task
    method: Method
    split: Split
    inputs: Inputs
    pretraining_checkpoint: Path
    previous: Mapping[str, Any]
    warnings: list[str] = field(default_factory=list)

    def batches(self, part: str, *, shuffle: bool = False) -> Sequence[Any]:
        if part not in ("train", "val"):
            raise CdelibError(f"A hook can read the parts 'train' and 'val', not {part!r}.")
        positions = self.split.positions(part)
        return LabelledBatches(self.inputs, self.task.labels, _shuffled(positions) if shuffle else positions)

    def warn(self, message: str) -> None:
        warnings.warn(message, CdelibWarning, stacklevel=2)
        self.warnings.append(message)
        self.task.resources.warned.add(message)

    def pretrain(self, stage: Method, steps: int) -> None:
        frames = self.inputs.frames
        rows = frames.rows[self.inputs.indices(self.split.positions("train"))]
        pretrain(stage, steps, frames, rows, self.task.settings.seed, self.pretraining_checkpoint)

    def still_pairs(self, count: int) -> Batch:
        return self.task.still_pairs(self.method, _shuffled(self.split.positions("train"))[:count])


def _shuffled(positions: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(positions)


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(member) for key, member in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value  # a tensor, an array or a NumPy number


def _refuse_misshapen(plan: Plan, logits: torch.Tensor) -> None:
    noun, outputs = plan.task.noun, len(plan.task.outputs)
    if list(logits.shape) != [2, outputs]:
        answers = "actions" if noun == "pairs" else "labels"
        raise CdelibError(
            f"{plan.method.name}.predict must return logits of shape [{noun}, {answers}]: "
            f"[2, {outputs}] for two {noun}, not {list(logits.shape)}."
        )
