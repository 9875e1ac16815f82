"""Running a plan: fit, test, and write the run's files."""

import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdelib import records
from cdelib._util import CdelibWarning, say, write_json, write_text
from cdelib.analysis import heading, report_page, split_lines, summary
from cdelib.data import Split, write_table, write_used
from cdelib.experiments import _folder
from cdelib.experiments._fit import FINAL, fit_split
from cdelib.experiments._plan import Plan, training_device
from cdelib.methods import Method
from cdelib.models import write_tensors
from cdelib.tasks import FitResult
from cdelib.training import Callback, DivergedError, compute_context, load_state, save_state


def execute(
    plan: Plan, folder: Path, *, overwrite: bool = False, brief: bool = False, callback: Callback | None = None
) -> None:
    """The caller holds the folder's lock. A `brief` run, as in a sweep, has no pictures, page or one-frame controls."""
    device = training_device(plan.settings.device, plan.settings.profile)
    with compute_context(device, plan.settings.workers):
        record = plan.record(device)
        work = _folder.open_work(folder, record, overwrite=overwrite)
        say("\n".join([heading(record), *split_lines(record["split"])]))
        started = time.perf_counter()
        if not brief:
            plan.task.draw_inputs(work / records.INPUTS)
        fit = functools.partial(fit_split, plan, device=device, work=work, callback=callback, with_controls=not brief)
        try:
            method, tested, final = _fit_all(plan, fit, work)
        except DivergedError:
            _folder.abandon(folder)
            raise
        predictions, metrics = _scored(plan, tested, final)
        metrics["seconds"] = round(time.perf_counter() - started, 2)
        unlabelled = plan.task.unlabelled_answers(method)
        every_row = predictions if unlabelled is None else pd.concat([predictions, unlabelled]).sort_values("row")
        _write(work, record, method, every_row, metrics)
        if not brief:
            write_used(work, plan.task.used())
            page = report_page(record, metrics, predictions, plan.task.suspects(tested[0]), plan.task.pixels)
            write_text(work / records.PAGE, page)
        if not brief and "confidence" in predictions:  # a continuous label has no classes to confuse
            from cdelib.analysis import confusion_picture  # matplotlib is slow to import

            confusion_picture(predictions, heading(record), work / records.CONFUSION)
        _folder.finish(folder, keep_earlier=not overwrite)


def _fit_all(
    plan: Plan, fit: Callable[..., tuple[Method, FitResult]], work: Path
) -> tuple[Method, list[FitResult], FitResult]:
    """The model to keep, the tested results, and the kept model's result."""
    splits, folds = plan.task.splits, plan.settings.folds
    if not plan.settings.final_fit:
        method, result = fit(splits[0], "test")
        return method, [result], result
    tested = []
    for number, split in enumerate(splits, start=1):  # each result is saved, so that a resumed run skips its fit
        path = work / f"outcome-{(name := f'fold-{number}' if folds else 'test')}.safetensors"
        if (saved := load_state(path)) is None:
            save_state(path, saved := vars(fit(split, name)[1]))
        tested.append(FitResult(**saved))
    everything = Split("none", np.full(len(splits[0].parts), "train"))
    method, final = fit(everything, FINAL, like=None if folds else tested[0], with_controls=False)
    return method, tested, final


def _scored(plan: Plan, tested: list[FitResult], final: FitResult) -> tuple[pd.DataFrame, dict[str, Any]]:
    predictions, scores, problems = plan.task.score(tested)
    rule, first = plan.settings.selection, tested[0]
    chosen_on = scores.get("ood" if rule == "oracle" else "val")
    metrics: dict[str, Any] = scores | {
        "selection": {"rule": rule, "epoch": first.epoch, "score": chosen_on and chosen_on["accuracy"]},
        "history": first.history,
    }
    metrics |= {name: value for name, value in first.extras.items() if name not in {*metrics, "iid", "ood", "val"}}
    if weak := [p.upper() for p in ("iid", "ood") if p in scores and scores[p]["interval"][0] <= scores[p]["majority"]]:
        problems.append(
            f"The model is no better than the majority class on the {' and the '.join(weak)} set, within its 95% "
            "interval. Check the labels and inputs.png, or add data."
        )
    metrics["warnings"] = list(dict.fromkeys([*problems, *(text for one in (*tested, final) for text in one.warnings)]))
    for text in metrics["warnings"]:
        if text not in plan.task.resources.warned:
            warnings.warn(text, CdelibWarning, stacklevel=2)
    return predictions, metrics


def _write(
    work: Path, record: dict[str, Any], method: Method, predictions: pd.DataFrame, metrics: dict[str, Any]
) -> None:
    write_tensors(work / records.WEIGHTS, method._learned_state())
    if record["settings"]["keep_backbone"]:
        backbone = method.backbone
        frozen = {name: tensor for name, tensor in backbone.network.state_dict().items() if not backbone.is_tuned(name)}
        write_tensors(work / records.BACKBONE, frozen)
    write_table(predictions, work / records.PREDICTIONS)
    write_text(work / records.REPORT, summary(record, metrics, most_rows=None) + "\n")
    write_json(work / records.METRICS, metrics)
