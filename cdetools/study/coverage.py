"""How often intervals over splits cover a difference that is known to be zero.

Two least-squares classifiers each read their own features of the same pairs. Both sets of features are drawn by one
rule, so neither is better on new data. In one data set, one of them is luckier, and every split inherits that luck.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdelib.data.links import PairIndex
from cdelib.data.splits import draw_split
from cdetools.sweeps.intervals import LEAST_OVERLAP, half_width

_ACTIONS, _FEATURES, _PAIRS, _GROUPS = 4, 8, 480, 60
_REPEATS = (3, 5, 10)
_SPLITS_TO_DRAW_FROM = 100


class Scenario(NamedTuple):
    objects: int
    object_effect: float  # its standard deviation, where that of a pair's own noise is 1
    uneven: bool = False  # some objects are far commoner than others
    images_recur: bool = False  # as in `hands`, where only the test groups' pairs of a held-out object are tested


SCENARIOS = {
    "36 objects": Scenario(36, 1.0),
    "weak object effects": Scenario(36, 0.3),
    "uneven objects": Scenario(24, 1.0, uneven=True),
    "8 objects, recurring images": Scenario(8, 1.0, images_recur=True),
}


def coverage(data_sets: int, seed: int) -> pd.DataFrame:
    """A row for each shift, scenario, number of splits and interval, with its coverage and mean width."""
    rng, rows = np.random.default_rng(seed), []
    for shift in ("systematic", "compositional", "none"):
        for name, scenario in SCENARIOS.items():
            differences, ratios = np.array(list(_experiments(scenario, shift, data_sets, rng))).transpose(1, 0, 2)
            for repeats in _REPEATS:
                found, ratio = differences[:, :repeats], ratios[:, :repeats].mean(axis=1)
                overlaps = {"plain t": 0, "by pairs": ratio, "at least 1/2": np.maximum(ratio, LEAST_OVERLAP), "1": 1}
                for interval, overlap in overlaps.items():
                    half = half_width(found.std(axis=1, ddof=1), repeats, overlap)
                    covered = np.abs(found.mean(axis=1)) <= half
                    rows.append((shift, name, repeats, interval, covered.mean(), 2 * half.mean()))
    return pd.DataFrame(rows, columns=["shift", "scenario", "splits", "interval", "coverage", "width"])


def _experiments(scenario: Scenario, shift: str, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each data set [2, splits]: the difference in accuracy, and the tested pairs for each trained one."""
    index = _labels(scenario, rng)
    parts = np.array([draw_split(index, shift, seed).parts for seed in range(_SPLITS_TO_DRAW_FROM)])
    trained, tested = parts == "train", parts == ("iid" if shift == "none" else "ood")
    for _ in range(count):
        chosen = rng.choice(len(parts), max(_REPEATS), replace=False)
        train, test = trained[chosen], tested[chosen]
        one, other = (_accuracies(own, index.action, train, test) for own in _features(index, scenario, shift, rng))
        yield np.array([one - other, test.sum(axis=1) / train.sum(axis=1)])


def _labels(scenario: Scenario, rng: np.random.Generator) -> PairIndex:
    shares = 1 / np.arange(1, scenario.objects + 1) if scenario.uneven else np.ones(scenario.objects)
    things = rng.choice(scenario.objects, _PAIRS, p=shares / shares.sum())
    actions, groups = rng.integers(_ACTIONS, size=_PAIRS), rng.integers(_GROUPS, size=_PAIRS)
    befores = groups if scenario.images_recur else np.arange(_PAIRS)
    images = [(f"before {before}", f"after {row}") for row, before in enumerate(befores)]
    return PairIndex(actions.astype(str).tolist(), things.astype(str).tolist(), groups.astype(str).tolist(), images)


def _features(index: PairIndex, scenario: Scenario, shift: str, rng: np.random.Generator) -> np.ndarray:
    """[2 methods, pairs, features + 1]: the action, plus effects of the object, the cell, the group and the pair."""

    def effect(labels: np.ndarray, *, new: bool) -> np.ndarray:
        # What the shift does not hold out is part of the question, and must favour neither method.
        return rng.normal(size=(2 if new else 1, labels.max() + 1, _FEATURES))[:, labels]

    of_objects = effect(index.object, new=shift == "systematic") + effect(index.cell, new=shift != "none")
    noise = 0.5 * effect(index.group, new=True) + effect(np.arange(_PAIRS), new=True)
    features = 2.5 * np.eye(_FEATURES)[index.action] + scenario.object_effect * of_objects + noise
    return np.concatenate([features, np.ones((2, _PAIRS, 1))], axis=2)


def _accuracies(features: np.ndarray, actions: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """For each split. `train` and `test` are masks of [splits, pairs]."""
    seen = features.T * train[:, None]
    weights = np.linalg.solve(seen @ features, seen @ np.eye(_ACTIONS)[actions])
    right = (features @ weights).argmax(axis=2) == actions
    return np.asarray((right & test).sum(axis=1) / test.sum(axis=1))
