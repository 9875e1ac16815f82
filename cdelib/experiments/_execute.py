"""Carrying out a plan: fit, test, and write the run's files."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdelib import records
from cdelib._util import CdelibWarning, atomic_write, say, write_json
from cdelib.analysis import heading, split_lines, summary
from cdelib.data import Split, write_table
from cdelib.experiments import _folder, _results
from cdelib.experiments._image_execute import train_images
from cdelib.experiments._image_plan import ImagePlan
from cdelib.experiments._plan import Plan, SharedResources, training_device
from cdelib.experiments._trainer import FINAL, Outcome, Trainer
from cdelib.methods import Method
from cdelib.models import write_tensors
from cdelib.training import DivergedError, compute_context, doubts_about, load_state, save_state


def execute(
    plan: Plan | ImagePlan, folder: Path, resources: SharedResources, *, overwrite: bool = False, draw: bool = True
) -> None:
    """The caller holds the folder's lock."""
    device = training_device(plan.settings.device, plan.settings.profile)
    with compute_context(device, plan.settings.workers):
        record = _results.record_of(plan, device)
        work = _folder.open_work(folder, record, overwrite=overwrite)
        say("\n".join([heading(record), *split_lines(record["split"])]))
        try:
            if isinstance(plan, ImagePlan):
                method, predictions, metrics = train_images(plan, resources, device, work, draw)
                _warn(metrics["warnings"])
                _write(work, record, method, predictions, metrics, draw)
            else:
                _write(work, record, *_train(Trainer(plan, resources, device, work), draw), draw)
        except DivergedError:
            _folder.abandon(folder)
            raise
        _folder.finish(folder)


def _train(trainer: Trainer, draw: bool) -> tuple[Method, pd.DataFrame, dict[str, Any]]:
    plan, work, started = trainer.plan, trainer.work, time.perf_counter()
    doubts = _warn(doubts_about(plan.options))
    if draw:
        _results.draw_inputs(plan, work / records.INPUTS)
    if plan.settings.final_fit:
        names = [f"fold-{number + 1}" for number in range(len(plan.splits))] if plan.settings.folds else ["test"]
        outcomes = [_tested(trainer, split, name) for split, name in zip(plan.splits, names, strict=True)]
        everything = Split("none", np.full(plan.index.size, "train"))
        method, final = trainer.fit(everything, FINAL, None if plan.settings.folds else outcomes[0])
    else:
        method, final = trainer.fit(plan.splits[0], "test")
        outcomes = [final]
    doubts += _warn(list(dict.fromkeys(text for outcome in (*outcomes, final) for text in outcome.warnings)))

    predictions = _results.predictions_of(plan, outcomes)
    metrics = _results.metrics_of(plan, predictions, outcomes)
    metrics |= {"warnings": doubts, "seconds": round(time.perf_counter() - started, 2)}
    return method, predictions, metrics


def _write(
    work: Path, record: dict[str, Any], method: Method, predictions: pd.DataFrame, metrics: dict[str, Any], draw: bool
) -> None:
    _write_weights(method, work, record["settings"]["keep_backbone"])
    write_table(predictions, work / records.PREDICTIONS)
    with atomic_write(work / records.REPORT) as scratch:
        scratch.write_text(summary(record, metrics, most_rows=None) + "\n", encoding="utf-8")
    if draw and "confidence" in predictions:  # a continuous label has no classes to confuse
        from cdelib.analysis import confusion_picture  # matplotlib is slow to import

        confusion_picture(predictions, heading(record), work / records.CONFUSION)
    write_json(work / records.METRICS, metrics)


def _tested(trainer: Trainer, split: Split, name: str) -> Outcome:
    """A fit whose weights are not kept. Its outcome is, so that a resumed run skips it."""
    path = trainer.work / f"outcome-{name}.safetensors"
    if (saved := load_state(path)) is not None:
        return Outcome(**saved)
    _, outcome = trainer.fit(split, name)
    save_state(path, vars(outcome))
    return outcome


def _write_weights(method: Method, work: Path, keep_backbone: bool) -> None:
    write_tensors(work / records.WEIGHTS, method._learned_state())
    if keep_backbone:
        backbone = method.backbone
        frozen = {name: tensor for name, tensor in backbone.network.state_dict().items() if not backbone.is_tuned(name)}
        write_tensors(work / records.BACKBONE, frozen)


def _warn(texts: list[str]) -> list[str]:
    for text in texts:
        warnings.warn(text, CdelibWarning, stacklevel=2)
    return texts
