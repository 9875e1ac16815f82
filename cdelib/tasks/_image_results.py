"""A run's predictions and metrics on single images."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cdelib.analysis import (
    accuracy_scores,
    environment_independence,
    intervention_robustness,
    is_right,
    low_level_invariance,
)
from cdelib.tasks._inputs import Inputs
from cdelib.tasks._task import FitResult

if TYPE_CHECKING:
    from cdelib.tasks._images import ImageTask

TESTED = ("val", "iid", "ood")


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


def labels_as_text(values: np.ndarray, names: list[str]) -> list[str]:
    """Labels or answers, as a table holds them."""
    if values.ndim == 1:
        return [names[at] for at in values]
    return [" ".join(f"{number:.7g}" for number in row) for row in values.tolist()]


def levels_of(method: Any, inputs: Inputs, positions: np.ndarray | None = None) -> list[Tensor]:
    """The low level, the high level and the output, from one pass."""
    widths: list[int] = []

    def joined(batch: Any) -> Tensor:
        levels = [level.flatten(1) for level in method.levels(batch)]
        widths[:] = [level.shape[1] for level in levels]
        return torch.cat(levels, dim=1)

    return list(inputs.apply(joined, positions).split(widths, dim=1))


def scored(task: "ImageTask", result: FitResult) -> tuple[pd.DataFrame, dict[str, Any]]:
    samples, scale, used = task.samples, task.scale, np.flatnonzero(np.isin(task.parts, TESTED))
    parts, label, environment = task.parts[used], samples.label[used], samples.environment[used]
    output, low, high = result.logits, result.arrays["low"].numpy(), result.arrays["high"].numpy()
    answers = answers_of(output, scale)
    constant = np.array(scale.centre) if scale else np.bincount(samples.label[task.parts == "train"]).argmax()
    rule = (task.options.tolerance, samples.point_size)

    metrics: dict[str, Any] = {}
    for part in (part for part in TESTED if (parts == part).any()):
        here = parts == part
        metrics[part] = found = accuracy_scores(
            answers[here], label[here], constant, samples.clusters[used[here]], *rule
        )
        right = pd.Series(is_right(answers[here], label[here], *rule))
        found["environments"] = {
            samples.environment_names[at]: {"accuracy": float(each.mean()), "n": len(each)}
            for at, each in right.groupby(environment[here])
        }
        if part == "val":
            continue
        # One unseen environment has none to differ from, so it is set against the training ones as a whole.
        among, groups = (here, environment) if part == "iid" else (parts != "val", parts == "ood")
        if len(np.unique(groups[among])) > 1:
            found["ei"], found["ei_shuffled"] = environment_independence(high[among], label[among], groups[among])
            found["lli"], found["lli_standardised"] = low_level_invariance(low[among], groups[among])
        if samples.has_twins:
            kept = label[here] == samples.labels[used[here], 1] if scale else None
            found["ir"] = intervention_robustness(output.numpy()[here], result.arrays["twin"].numpy()[here], kept)

    columns = {
        "image": [samples.names[at] for at in used],
        "label": labels_as_text(label, samples.label_names),
        "environment": labels_as_text(environment, samples.environment_names),
        "split": parts,
        "predicted": labels_as_text(answers, samples.label_names),
    }
    confidence = {} if scale else {"confidence": [f"{p:.4f}" for p in output.softmax(dim=1).amax(dim=1).tolist()]}
    table: Any = getattr(task.data, "_table", ())
    added = {"row": table.index[used]} if len(table) == len(samples.names) else {}
    if not scale:
        added["label_probability"] = [f"{p:.4f}" for p in output.softmax(dim=1).numpy()[np.arange(len(used)), label]]
    return pd.DataFrame(columns | confidence | added, index=used), metrics
