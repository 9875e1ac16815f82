"""Fitting and testing a run on single images, and writing its files."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from cdelib import records
from cdelib.analysis import (
    accuracy_scores,
    environment_independence,
    intervention_robustness,
    is_right,
    low_level_invariance,
)
from cdelib.data import Samples, contact_sheet
from cdelib.experiments._assembly import make_backbone, make_method
from cdelib.experiments._image_plan import ImagePlan
from cdelib.experiments._plan import SharedResources
from cdelib.experiments._trainer import SELECTED_BY, WATCHED
from cdelib.methods import ERM
from cdelib.models import Backbone
from cdelib.tasks import ImageTask, Scale, answers_of, for_each
from cdelib.training import Activations, DivergedError, encoding_key, fit, sample_activations

_TESTED = ("val", "iid", "ood")


def described(plan: ImagePlan) -> dict[str, Any]:
    """The part of the record that pairs do not have."""
    samples, scale = plan.samples, _scale_of(plan)
    return {
        "data": {"name": plan.data.name, "images": len(samples.names), "fingerprint": plan.fingerprint},
        "labels": samples.label_names,
        "environments": plan.environments,
        "scale": scale and asdict(scale),
    }


def train_images(
    plan: ImagePlan, resources: SharedResources, device: torch.device, work: Path, draw: bool
) -> tuple[ERM, pd.DataFrame, dict[str, Any]]:
    settings, samples, scale, started = plan.settings, plan.samples, _scale_of(plan), time.perf_counter()
    options: Any = plan.options
    if draw:
        _draw_inputs(samples, work / records.INPUTS)
    backbone = make_backbone(plan.method.cls, settings, plan.spec, plan.network, device)
    method: Any = make_method(plan.method.cls, settings, options, backbone, samples.label_names, plan.environments)
    inputs = inputs_of(samples, backbone, resources, device)
    task = ImageTask(
        samples,
        inputs,
        scale,
        batch_size=settings.batch_size,
        steps=options.steps,
        tolerance=options.tolerance,
        watched=() if settings.selection == "last" else WATCHED.get(settings.selection, ("val",)),
        device=device,
    )
    result = fit(
        method,
        task,
        epochs=task.rounds or settings.epochs,
        seed=settings.seed,
        checkpoint=work / "checkpoint-test.safetensors",
        select_by=SELECTED_BY[settings.selection],
    )
    predictions, metrics = _tested(plan, method, inputs, device)
    judged = metrics.get("ood" if settings.selection == "oracle" else "val")
    metrics |= {
        "selection": {"rule": settings.selection, "epoch": result.epoch, "score": judged and judged["accuracy"]},
        "history": result.history,
        "steps": len(result.history) * task.steps_per_epoch,
        "warnings": ["The model collapsed: it gives one answer for every image. Lower lr or the penalty's weight."]
        * (predictions["predicted"].nunique() == 1),
        "seconds": round(time.perf_counter() - started, 2),
    }
    return method, predictions, metrics


def inputs_of(samples: Samples, backbone: Backbone, resources: SharedResources, device: torch.device) -> Activations:
    key = (samples, encoding_key(backbone), device)
    return resources.latest("frames", key, lambda: sample_activations(samples, backbone).resident_on(device))


def levels_of(method: ERM, inputs: Activations, rows: torch.Tensor, device: torch.device) -> list[torch.Tensor]:
    """The low level, the high level and the output."""

    def everything(batch: Any) -> torch.Tensor:
        low, high = method.levels(batch)
        return torch.cat([low, high, method.head(high)], dim=1)

    widths = [method.options.low_dim, method.options.high_dim, len(method.actions)]
    return list(for_each(everything, inputs, rows, device).split(widths, dim=1))


def written(values: np.ndarray, names: list[str]) -> list[str]:
    """Labels or answers, as a table holds them."""
    if values.ndim == 1:
        return [names[at] for at in values]
    return [" ".join(f"{number:.7g}" for number in row) for row in values.tolist()]


def _scale_of(plan: ImagePlan) -> Scale | None:
    label = plan.samples.label
    return Scale.of(label[plan.parts == "train"]) if label.ndim > 1 else None


def _tested(
    plan: ImagePlan, method: ERM, inputs: Activations, device: torch.device
) -> tuple[pd.DataFrame, dict[str, Any]]:
    samples, scale, used = plan.samples, _scale_of(plan), np.flatnonzero(np.isin(plan.parts, _TESTED))
    parts, label, environment = plan.parts[used], samples.label[used], samples.environment[used]
    low, high, output = levels_of(method, inputs, inputs.rows[used, 0], device)
    if not output.isfinite().all():
        raise DivergedError("The trained model gives non-finite answers. Lower lr, or use --precision fp32.")
    answers = answers_of(output, scale)
    constant = np.array(scale.centre) if scale else np.bincount(samples.label[plan.parts == "train"]).argmax()
    rule = (method.options.tolerance, samples.point_size)

    metrics: dict[str, Any] = {}
    for part in (part for part in _TESTED if (parts == part).any()):
        here = parts == part
        found = accuracy_scores(answers[here], label[here], constant, samples.clusters[used[here]], *rule)
        right = pd.Series(is_right(answers[here], label[here], *rule))
        found["environments"] = {
            samples.environment_names[at]: {"accuracy": float(each.mean()), "n": len(each)}
            for at, each in right.groupby(environment[here])
        }
        metrics[part] = found
        if part == "val":
            continue
        # One unseen environment has none to differ from, so it is set against the training ones as a whole.
        among, groups = (here, environment) if part == "iid" else (parts != "val", parts == "ood")
        if len(np.unique(groups[among])) > 1:
            found["ei"], found["ei_shuffled"] = environment_independence(
                high.numpy()[among], label[among], groups[among]
            )
            found["lli"], found["lli_standardised"] = low_level_invariance(low.numpy()[among], groups[among])
        if samples.has_twins:
            twin = _twin_output(method, inputs, used[here], output[here], device)
            kept = label[here] == samples.labels[used[here], 1] if scale else None
            found["ir"] = intervention_robustness(output.numpy()[here], twin.numpy(), kept)

    columns = {
        "image": [samples.names[at] for at in used],
        "label": written(label, samples.label_names),
        "environment": written(environment, samples.environment_names),
        "split": parts,
        "predicted": written(answers, samples.label_names),
    }
    confidence = {} if scale else {"confidence": [f"{p:.4f}" for p in output.softmax(dim=1).amax(dim=1).tolist()]}
    return pd.DataFrame(columns | confidence), metrics


def _twin_output(
    method: ERM, inputs: Activations, positions: np.ndarray, output: torch.Tensor, device: torch.device
) -> torch.Tensor:
    """Many twins are their image again, and need no second pass."""
    rows, twin = inputs.rows[positions], output.clone()
    differs = torch.cat([(inputs.values[r[:, 0]] != inputs.values[r[:, 1]]).flatten(1).any(1) for r in rows.split(256)])
    if differs.any():
        twin[differs.cpu()] = for_each(method.predict, inputs, rows[differs, 1], device)
    return twin


def _draw_inputs(samples: Samples, path: Path) -> None:
    """Training images exactly as the model gets them, each beside its twin."""
    items = []
    for position in np.random.default_rng(0).permutation(samples.split.positions("train"))[:16]:
        copies = [Image.fromarray(pixels) for pixels in samples.pixels(position)]
        name = f"{samples.label_names[samples.label[position]]}, " if samples.label.ndim == 1 else ""
        items.append((copies[0], copies[-1], name + samples.environment_names[samples.environment[position]]))
    contact_sheet(items, path)
