"""What a run writes down: its record, predictions and metrics, and a picture of its inputs."""

import platform
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from cdelib import records
from cdelib._version import __version__
from cdelib.analysis import score
from cdelib.data import UNUSED, contact_sheet
from cdelib.experiments._image_execute import described
from cdelib.experiments._image_plan import ImagePlan
from cdelib.experiments._plan import RESULTS_VERSION, BasePlan, Plan
from cdelib.experiments._trainer import Outcome
from cdelib.training import choose_precision, describe_hardware


def record_of(plan: BasePlan, device: torch.device) -> dict[str, Any]:
    packages = {name: metadata.version(name) for name in ("torch", "timm", "numpy", "pillow")}
    return {
        "format": records.FORMAT,
        "id": plan.identity,
        "results_version": RESULTS_VERSION,
        "settings": plan.flat_settings(),
        "method_source": plan.method.source,
        **_described(plan),
        "split": plan.split_record(),
        "network": asdict(plan.spec),
        "versions": {"cdelib": __version__, "python": platform.python_version(), **packages},
        "hardware": describe_hardware(device, choose_precision(plan.settings.precision, device)),
    }


def _described(plan: Any) -> dict[str, Any]:
    if isinstance(plan, ImagePlan):
        return described(plan)
    pairs = plan.pictures.pairs
    data = {"name": pairs.name, "pairs": len(pairs), "boxes": pairs._boxes is not None, "fingerprint": plan.fingerprint}
    return {"data": data, "actions": plan.index.action_names, "objects": plan.index.object_names}


def predictions_of(plan: Plan, outcomes: list[Outcome]) -> pd.DataFrame:
    pairs, parts, actions = plan.pictures.pairs, plan.parts, plan.index.action_names
    logits, fold = torch.zeros(len(pairs), len(actions)), np.zeros(len(pairs), int)
    for number, (split, outcome) in enumerate(zip(plan.splits, outcomes, strict=True), start=1):
        used = np.flatnonzero(split.parts != UNUSED)
        answers = split.parts[used] == parts[used]
        logits[used[answers]], fold[used[answers]] = outcome.logits[answers], number
    confidence, predicted = logits.softmax(dim=1).max(dim=1)
    columns: dict[str, Any] = {
        "before": [frame.label for frame in pairs._before],
        "after": [frame.label for frame in pairs._after],
        **{name: pairs._labels(name) or "" for name in ("action", "object", "group")},
        "split": parts,
        "predicted": [actions[index] for index in predicted.tolist()],
        "confidence": [f"{value:.4f}" for value in confidence.tolist()],
    }
    return pd.DataFrame(columns | ({"fold": fold} if len(outcomes) > 1 else {}))[fold > 0]


def metrics_of(plan: Plan, predictions: pd.DataFrame, outcomes: list[Outcome]) -> dict[str, Any]:
    index, rule, first = plan.index, plan.settings.selection, outcomes[0]
    majority = np.empty(index.size, object)
    for split in plan.splits:
        commonest = np.bincount(index.action[split.positions("train")]).argmax()
        majority[split.parts == plan.parts] = index.action_names[commonest]
    metrics: dict[str, Any] = dict.fromkeys(("iid", "ood", "val"))
    for part in metrics:
        if len(rows := predictions[predictions["split"] == part]):
            metrics[part] = score(rows, index.unit[rows.index], majority[rows.index])
    if rule == "oracle" and metrics["iid"]:  # how the benchmark reports IID accuracy
        metrics["iid"]["best_epoch_accuracy"] = max(epoch["iid"] for epoch in first.history)
    judged = metrics["ood" if rule == "oracle" else "val"]
    selection = {"rule": rule, "epoch": first.epoch, "score": judged and judged["accuracy"]}
    return {part: found for part, found in metrics.items() if found} | {
        "selection": selection,
        "history": first.history,
        **first.extras,
    }


def draw_inputs(plan: Plan, path: Path) -> None:
    """A training pair of each action in turn, exactly as the model gets it."""
    pictures, index = plan.pictures, plan.index
    training = pd.Series(np.random.default_rng(0).permutation(plan.splits[0].positions("train")))
    turn = training.groupby(index.action[training]).cumcount()
    items = []
    for position in training.to_numpy()[np.lexsort((index.action[training], turn))][:16]:
        before, after = (Image.fromarray(pictures.pixels(view)) for view in pictures.views[position])
        thing = f" ({index.object_names[index.object[position]]})" if index.object[position] >= 0 else ""
        items.append((before, after, index.action_names[index.action[position]] + thing))
    contact_sheet(items, path)
