"""What can be measured in a run, each with its control. A measure returns the rows of a table."""

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from cdelib.acia.measures import environment_independence
from cdetools.runs.pairs.probes import held_out_probabilities
from cdetools.study.geometry import (
    active_share,
    cosine,
    mean_cosine,
    mean_deltas,
    moved_share,
    nearest_neighbours,
    outcome_cosines,
    rotated,
    umap_projection,
)
from cdetools.study.measured_run import MeasuredPairRun
from cdetools.study.steps import steps
from cdetools.study.uses import motions, uses
from cdetools.study.word_measures import words
from cdeworld.twins import FACTORS

Rows = list[dict[str, Any]]
_MOST_POINTS = 600  # in a picture, and in a stored record
_PLANTINGS = 3
_MOST_COMPARED = 2000  # a table of their cosines stays small
_TWINNED = {"smoke": 4, "laptop": 48, "paper": 48}  # pairs; each is rendered four times


def cells(run: MeasuredPairRun) -> Rows:
    """How many pairs each (action, object) cell has in training and in the OOD set."""
    index = run.index
    training, tested = (Counter(index.cell[run.positions(part)].tolist()) for part in ("train", "ood"))
    rows = []
    for cell in sorted((training | tested).keys() - {-1}):
        thing, action = divmod(cell, len(index.action_names))
        names = {"action": index.action_names[action], "object": index.object_names[thing]}
        rows.append({"shift": run.plan.settings.shift, **names, "train": training[cell], "ood": tested[cell]})
    return rows


def prototypes(run: MeasuredPairRun) -> Rows:
    """The cosine between the mean training deltas of every two actions."""
    names, training = run.index.action_names, run.positions("train")
    opposites = {frozenset(pair) for pair in run.plan.settings.opposites or ()}
    rows = []
    for encoder, method in run.encoders.items():
        means = mean_deltas(run.embed(method, training), run.index.action[training], len(names))
        for (one, other), value in np.ndenumerate(cosine(means[:, None], means)):
            pair = {"action": names[one], "other": names[other]}
            opposite = frozenset(pair.values()) in opposites
            rows.append({"encoder": encoder, **pair, "opposite": opposite, "cosine": float(value)})
    return rows


def projection(run: MeasuredPairRun) -> Rows:
    """UMAP coordinates of each test set's embeddings."""
    rows = []
    for part in run.test_parts:
        shown = _some(run.positions(part), _MOST_POINTS)
        for encoder, method in run.encoders.items() if len(shown) > 3 else ():
            points = umap_projection(run.embed(method, shown), run.plan.settings.seed)
            for action, (x, y) in zip(run.index.action[shown], points.tolist(), strict=True):
                place = {"action": run.index.action_names[action], "x": round(x, 2), "y": round(y, 2)}
                rows.append({"encoder": encoder, "set": part.upper(), **place})
    return rows


def neighbours(run: MeasuredPairRun) -> Rows:
    """Accuracy on the hardest test set, by the method's own head and by the 5 nearest training embeddings."""
    action, part = run.index.action, run.test_parts[-1]
    training, tested = run.positions("train"), run.positions(part)
    answers = {"head": run.apply(run.trained, run.trained.predict, tested).argmax(axis=1)}
    for name, method in (("k-NN", run.trained), ("k-NN, untrained", run.untrained)):
        known, asked = run.embed(method, training), run.embed(method, tested)
        answers[name] = nearest_neighbours(known, action[training], asked)
    return [{"set": part.upper()} | {name: float(np.mean(said == action[tested])) for name, said in answers.items()}]


def outcome(run: MeasuredPairRun) -> Rows:
    """How well z plus a training prototype predicts z̃ on the hardest test set. Only delta models have a z."""
    action, part = run.index.action, run.test_parts[-1]
    training, tested = run.positions("train"), run.positions(part)
    rows = []
    for encoder, method in run.encoders.items():
        if (embeddings := run.frame_embeddings(method, tested)) is not None:
            means = mean_deltas(run.embed(method, training), action[training], len(method.actions))
            before, after = embeddings
            cosines = outcome_cosines(before, after, action[tested], means)
            rows.append({"encoder": encoder, "set": part.upper(), **cosines})
    return rows


def independence(run: MeasuredPairRun) -> Rows:
    """How far a test pair's embedding moves when its scene is rendered again with one factor changed."""
    tested = _some(run.positions("iid", "ood"), _TWINNED[run.plan.settings.profile])
    if (twins := run.twins(tested)) is None or "masks" in run.trained.needs:
        return []

    def frame(batch: Any) -> Any:
        features = run.untrained.encode(batch)[0]
        return features if features.ndim == 2 else features.mean(dim=1)

    readers = {
        "embedding": (run.trained, run.trained.embed),
        "untrained embedding": (run.untrained, run.untrained.embed),
        "before frame": (run.untrained, frame),
    }
    rows: Rows = [{"factor": factor} for factor in FACTORS]
    for name, (method, function) in readers.items():
        values = twins.precomputed(method).apply(function, np.arange(len(twins.frames.rows))).numpy()
        original, *others = values.reshape(len(tested), 1 + len(FACTORS), -1).transpose(1, 0, 2)
        for row, other in zip(rows, others, strict=True):
            row[name] = moved_share(original, other)
    return rows


def sparsity(run: MeasuredPairRun) -> Rows:
    """The share of the dimensions that hold 90% of a test embedding's squared length."""
    tested = run.positions("iid", "ood")
    embeddings = run.embed(run.trained, tested)
    variants = {
        "embedding": embeddings,
        "in random axes": rotated(embeddings),
        "untrained": run.embed(run.untrained, tested),
    }
    return [{name: active_share(values) for name, values in variants.items()}]


def invariance(run: MeasuredPairRun) -> Rows:
    """The mean cosine between test embeddings and training embeddings, by what the two pairs share."""
    index, training, rows = run.index, _some(run.positions("train"), _MOST_COMPARED), []
    for encoder, method in run.encoders.items():
        known = run.embed(method, training)
        for part in run.test_parts:
            tested = _some(run.positions(part), _MOST_COMPARED)
            action, thing = (labels[tested, None] == labels[training] for labels in (index.action, index.object))
            kinds = {"same action and object": action & thing, "same action": action & ~thing, "other action": ~action}
            asked = run.embed(method, tested)
            cosines = {name: mean_cosine(asked, known, chosen) for name, chosen in kinds.items()}
            rows.append({"encoder": encoder, "set": part.upper(), **cosines})
    return rows


def objects(run: MeasuredPairRun) -> Rows:
    """ACIA's EI with the objects as environments: what a test embedding tells of its object, given its action."""
    index, rows = run.index, []
    tested = np.setdiff1d(run.positions("iid", "ood"), np.flatnonzero(index.object < 0))
    for encoder, method in run.encoders.items() if len(tested) else ():
        found = environment_independence(run.embed(method, tested), index.action[tested], index.object[tested])
        rows.append({"encoder": encoder, "EI": found[0], "EI shuffled": found[1]})
    return rows


def _some(positions: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(positions)[:most])


def wrong_labels(run: MeasuredPairRun) -> Rows:
    """Gives one pair in twenty another action. How many of those are in the tenth that the report would list?"""
    task: Any = run.plan.task
    probes = task.label_probes(run.trained, task.controls(run.untrained, task.splits[0])["pretrained"])
    size, count, found = run.index.size, len(run.index.action_names), []
    for seed in range(_PLANTINGS):
        rng, index = np.random.default_rng(seed), copy.copy(run.index)
        planted, index.action = rng.choice(size, -(-size // 20), replace=False), index.action.copy()
        index.action[planted] = (index.action[planted] + rng.integers(1, count, len(planted))) % count
        shares = held_out_probabilities(probes, index).numpy()[np.arange(size), index.action]
        found.append(np.isin(planted, shares.argsort()[: -(-size // 10)]).mean())
    return [{"found in the top tenth": float(np.mean(found))}]


MEASURES: dict[str, Callable[[MeasuredPairRun], Rows]] = {
    measure.__name__: measure
    for measure in (
        cells,
        prototypes,
        projection,
        neighbours,
        outcome,
        independence,
        sparsity,
        invariance,
        objects,
        uses,
        steps,
        motions,
        wrong_labels,
        words,
    )
}
WITHOUT_TRAINING = ("cells", "examples", "images", "words")
