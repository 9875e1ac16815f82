"""Measuring what cde-plus offers besides the action. Every row has a plain control."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from cdelib.data.links import UNUSED
from cdelib.messages import CdelibError
from cdelib.methods.base import Method
from cdetools.plus.matching import OFFSETS, REACH
from cdetools.plus.uses import prototype
from cdetools.runs.fit import fit_split
from cdetools.runs.inputs import Inputs
from cdetools.runs.pairs.masks import mask_view
from cdetools.runs.pairs.model import with_taught
from cdetools.runs.pairs.probes import reader_weights
from cdetools.runs.pairs.task import still_pairs, still_views
from cdetools.runs.scores import calibration_error, unit
from cdetools.shared.heat import sharpened
from cdetools.study.measured_run import MeasuredPairRun

Row = tuple[Any, ...]  # the use, the figure, ours and the control's
_MOST_LOCATED, _MOST_STILL = 200, 48
_SHOTS, _DRAWS, _FOUND = 5, 10, 5


def uses(run: MeasuredPairRun) -> list[dict[str, Any]]:
    method = plus_of(run)
    inputs = run.inputs(method)
    rows = [row for part in (_located, _calibrated, _still, _searched) for row in part(run, method, inputs)]
    names = ("use", "figure", "cde-plus", "control")
    return [dict(zip(names, (*row[:2], *map(float, row[2:])), strict=True)) for row in (*rows, *_new_action(run))]


def motions(run: MeasuredPairRun) -> list[dict[str, Any]]:
    """The motion reader's map for each action: of its first tested pair, and the mean of them all."""
    method: Any = plus_of(run)
    if "motion" not in getattr(method, "names", ()):
        raise CdelibError(f"This run of {run.plan.method.name} has no motion reader.")
    tested, shifts, rows = run.positions(run.test_parts[-1]), np.linspace(-REACH, REACH, OFFSETS), []
    maps = run.apply(method, lambda batch: method.finder.unpacked(batch.frames).motion, tested)
    for action in np.unique(run.index.action[tested])[:6]:
        own = maps[run.index.action[tested] == action].astype(float)
        for (down, right), first, mean in zip(product(shifts, shifts), own[0], own.mean(axis=0), strict=True):
            rows.append(
                {"action": method.actions[action], "down": down, "right": right, "one pair": first, "mean": mean}
            )
    return rows


def plus_of(run: MeasuredPairRun) -> Method:
    """The trained method, if it has the hooks that cde-plus has."""
    if not all(map(run.trained.has_hook, ("locate_change", "change_score", "action_prototypes"))):
        raise CdelibError(f"This measure is for cde-plus, not {run.plan.method.name}.")
    return run.trained


def pixel_difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Blurred a little, which helps it."""
    return gaussian_filter(np.abs(after.astype(float) - before).mean(axis=-1), len(before) / 56)


def _pixels(run: MeasuredPairRun, position: int) -> list[np.ndarray]:
    return [run.pictures.pixels(view) for view in run.pictures.views[position]]


def _located(run: MeasuredPairRun, method: Method, inputs: Inputs) -> Iterator[Row]:
    from sklearn.metrics import average_precision_score  # slow to import

    masks, size = run.pairs.masks, method.backbone.spec.size
    tested = [at for at in run.positions(run.test_parts[-1]) if masks and masks[at]][:_MOST_LOCATED]
    scores = []
    for at, heat in zip(
        tested, inputs.apply(method.locate_change, np.array(tested)).numpy() if tested else (), strict=True
    ):
        region = run.pictures.views[at][0].region
        truth = np.any([mask_view(mask, size, region) > 127 for mask in (masks or [])[at] or ()], axis=0)[
            ::2, ::2
        ].ravel()
        maps = [
            found[::2, ::2].ravel()
            for found in (sharpened(heat, *_pixels(run, at)), pixel_difference(*_pixels(run, at)))
        ]
        if truth.any():
            scores.append([[truth[found.argmax()], average_precision_score(truth, found)] for found in maps])
    for figure, both in (
        zip(("peak on the object", "average precision"), np.mean(scores, axis=0).T, strict=True) if scores else ()
    ):
        yield "where", figure, *both


def _calibrated(run: MeasuredPairRun, method: Method, inputs: Inputs) -> Iterator[Row]:
    """The control has the one temperature that suits the validation pairs best, as is usual."""
    action, validation = torch.from_numpy(run.index.action), run.positions("val")
    usual = 1.0
    if len(validation):
        usual = reader_weights(inputs.apply(method.predict, validation)[:, None], action[validation], [1.0]).item()
    for part in run.test_parts:
        logits = inputs.apply(method.predict, tested := run.positions(part)).numpy()
        right = logits.argmax(axis=1) == run.index.action[tested]
        ours, plain = (softmax(logits * scale, axis=1).max(axis=1) for scale in (1, usual))
        yield "calibration", f"error, {part.upper()}", calibration_error(ours, right), calibration_error(plain, right)
        yield "calibration", f"overconfidence, {part.upper()}", ours.mean() - right.mean(), plain.mean() - right.mean()


def _still(run: MeasuredPairRun, method: Method, inputs: Inputs) -> Iterator[Row]:
    from sklearn.metrics import roc_auc_score  # slow to import

    pictures, tested = run.pictures, np.random.default_rng(0).permutation(run.positions("iid", "ood"))
    real = [_pixels(run, at) for at in tested[:_MOST_STILL]]
    still = [[pictures.pixels(view) for view in still_views(pictures, at)] for at in tested[:_MOST_STILL]]
    made = still_pairs(pictures, tested[:_MOST_STILL], method)
    quiet, moved = (
        made.apply(method.change_score, np.arange(len(still))).numpy(),
        inputs.apply(method.change_score, tested).numpy(),
    )
    plain = [pixel_difference(*pair).max() for pair in (*still, *real)]
    truth = np.arange(2 * len(real)) >= len(real)
    yield "no change", "AUROC", roc_auc_score(truth, [*quiet, *moved[: len(real)]]), roc_auc_score(truth, plain)
    yield "no change", "said of still pairs", (quiet < 0).mean(), np.nan
    yield "no change", "said of real pairs", (moved < 0).mean(), np.nan


def _searched(run: MeasuredPairRun, method: Method, inputs: Inputs) -> Iterator[Row]:
    action, training, tested = (
        run.index.action,
        run.positions("train"),
        run.positions(run.test_parts[-1]),
    )

    def precision(function: Any, given: Inputs) -> float:
        known, asked = (unit(given.apply(function, positions).numpy()) for positions in (training, tested))
        return float((action[training][np.argsort(-asked @ known.T)[:, :_FOUND]] == action[tested, None]).mean())

    def frozen_delta(batch: Any) -> Any:
        before, after = method.backbone.pooled(batch.frames).chunk(2)
        return after - before

    control = precision(frozen_delta, run.plan.task.inputs(method))
    yield "search", f"same action among {_FOUND}", precision(method.embed, inputs), control


def _new_action(run: MeasuredPairRun) -> Iterator[Row]:
    """Trains again without one action and its opposite, which the split's seed picks among those with enough pairs."""
    from sklearn.metrics import roc_auc_score  # slow to import

    index, split, rng = (
        run.index,
        run.plan.task.splits[0],
        np.random.default_rng(run.plan.settings.split_seed),
    )
    action, names, opposite = index.action, index.action_names, dict(run.plan.settings.opposites or ())
    counts = np.bincount(action[split.parts == "train"], minlength=len(names))
    enough = np.flatnonzero(counts >= 2 * _SHOTS)
    if len(enough) < 4 or "iid" not in run.test_parts:
        return
    chosen = names[rng.choice(enough)]
    held = [
        at
        for at in range(len(names))
        if chosen in (names[at], opposite.get(names[at])) or opposite.get(chosen) == names[at]
    ]
    is_new = np.isin(action, held)
    with tempfile.TemporaryDirectory() as work:
        without = replace(split, parts=np.where(is_new, UNUSED, split.parts))
        method = fit_split(run.plan, without, "test", run._device, Path(work))[0]
    inputs = run.inputs(method)
    old, new = (
        np.flatnonzero((split.parts == "iid") & ~is_new),
        np.flatnonzero(np.isin(split.parts, ["val", "iid"]) & is_new),
    )
    if not len(old) or not len(new):
        return
    tested = np.concatenate([old, new])
    (known, least), logits = method.action_prototypes(), inputs.apply(method.predict, tested)
    shares, embeddings = logits.double().softmax(dim=1).numpy(), inputs.apply(method.embed, tested)
    nearest = (unit(embeddings.numpy()) @ known.cpu().numpy().T).max(axis=1)
    yield "unknown action", "AUROC", *(roc_auc_score(is_new[tested], -score) for score in (nearest, shares.max(axis=1)))
    for figure, members in (("said of new actions", is_new[tested]), ("said of known actions", ~is_new[tested])):
        yield "unknown action", figure, (nearest[members] < least).mean(), np.nan

    taught = [at for at in held if counts[at] >= _SHOTS]
    pools = [
        inputs.apply(method.embed, np.flatnonzero((split.parts == "train") & (action == at))).numpy() for at in taught
    ]
    answers, right = np.array([*range(len(names)), *taught]), []
    for _ in range(_DRAWS):
        prototypes = np.stack([prototype(rng.choice(pool, _SHOTS, replace=False)) for pool in pools])
        said = with_taught(logits, embeddings, known.cpu(), torch.from_numpy(prototypes)).argmax(dim=1).numpy()
        right.append(answers[said] == action[tested])
    before, after = shares.argmax(axis=1) == action[tested], np.mean(right, axis=0)
    for figure, members in (
        ("accuracy on new actions", is_new[tested]),
        ("accuracy on known actions", ~is_new[tested]),
    ):
        yield "five examples", figure, after[members].mean(), before[members].mean()
