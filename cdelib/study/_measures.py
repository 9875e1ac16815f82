"""What can be measured in a run, each with its control. A measure returns the rows of a table."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from cdelib.analysis import _geometry, _properties
from cdelib.anticausal._metrics import environment_independence
from cdelib.methods._cde import Delta
from cdelib.study._steps import steps
from cdelib.study._subject import Subject
from cdelib.study._uses import uses
from cdelib.world._twins import FACTORS

Rows = list[dict[str, Any]]
_MOST_POINTS = 600  # in a picture, and in a stored record
_MOST_COMPARED = 2000  # a table of their cosines stays small
_TWINNED = {"smoke": 4, "laptop": 48, "paper": 48}  # pairs; each is rendered four times


def cells(subject: Subject) -> Rows:
    """How many pairs each (action, object) cell has in training and in the OOD set."""
    catalog = subject.catalog
    training, tested = (Counter(catalog.cell[subject.positions(part)].tolist()) for part in ("train", "ood"))
    rows = []
    for cell in sorted((training | tested).keys() - {-1}):
        thing, action = divmod(cell, len(catalog.action_names))
        names = {"action": catalog.action_names[action], "object": catalog.object_names[thing]}
        rows.append({"shift": subject.plan.settings.shift, **names, "train": training[cell], "ood": tested[cell]})
    return rows


def prototypes(subject: Subject) -> Rows:
    """The cosine between the mean training deltas of every two actions."""
    names, training = subject.catalog.action_names, subject.positions("train")
    opposites = {frozenset(pair) for pair in subject.plan.settings.opposites or ()}
    rows = []
    for encoder, method in subject.encoders.items():
        means = _geometry.prototypes(subject.embed(method, training), subject.catalog.action[training], len(names))
        for (one, other), value in np.ndenumerate(_geometry.cosine(means[:, None], means)):
            pair = {"action": names[one], "other": names[other]}
            opposite = frozenset(pair.values()) in opposites
            rows.append({"encoder": encoder, **pair, "opposite": opposite, "cosine": float(value)})
    return rows


def projection(subject: Subject) -> Rows:
    """UMAP coordinates of each test set's embeddings."""
    rows = []
    for part in subject.test_parts:
        shown = _some(subject.positions(part), _MOST_POINTS)
        for encoder, method in subject.encoders.items() if len(shown) > 3 else ():
            points = _geometry.projection(subject.embed(method, shown), subject.plan.settings.seed)
            for action, (x, y) in zip(subject.catalog.action[shown], points.tolist(), strict=True):
                place = {"action": subject.catalog.action_names[action], "x": round(x, 2), "y": round(y, 2)}
                rows.append({"encoder": encoder, "set": part.upper(), **place})
    return rows


def neighbours(subject: Subject) -> Rows:
    """Accuracy on the hardest test set, by the method's own head and by the 5 nearest training embeddings."""
    action, part = subject.catalog.action, subject.test_parts[-1]
    training, tested = subject.positions("train"), subject.positions(part)
    answers = {"head": subject.apply(subject.trained, subject.trained.predict, tested).argmax(axis=1)}
    for name, method in (("k-NN", subject.trained), ("k-NN, untrained", subject.untrained)):
        known, asked = subject.embed(method, training), subject.embed(method, tested)
        answers[name] = _geometry.nearest_neighbours(known, action[training], asked)
    return [{"set": part.upper()} | {name: float(np.mean(said == action[tested])) for name, said in answers.items()}]


def outcome(subject: Subject) -> Rows:
    """How well z plus a training prototype predicts z̃ on the hardest test set. Only delta models have a z."""
    action, part = subject.catalog.action, subject.test_parts[-1]
    training, tested = subject.positions("train"), subject.positions(part)
    rows = []
    for encoder, method in subject.encoders.items():
        if isinstance(method, Delta):
            means = _geometry.prototypes(subject.embed(method, training), action[training], len(method.actions))
            before, after = subject.apply(method, method._states, tested).transpose(1, 0, 2)
            cosines = _geometry.outcome_cosines(before, after, action[tested], means)
            rows.append({"encoder": encoder, "set": part.upper(), **cosines})
    return rows


def independence(subject: Subject) -> Rows:
    """How far a test pair's embedding moves when its scene is rendered again with one factor changed."""
    tested = _some(subject.positions("iid", "ood"), _TWINNED[subject.plan.settings.profile])
    if (twins := subject.twins(tested)) is None or "masks" in subject.trained.needs:
        return []

    def frame(batch: Any) -> Any:
        features = subject.untrained.encode(batch)[0]
        return features if features.ndim == 2 else features.mean(dim=1)

    readers = {
        "embedding": (subject.trained, subject.trained.embed),
        "untrained embedding": (subject.untrained, subject.untrained.embed),
        "before frame": (subject.untrained, frame),
    }
    rows: Rows = [{"factor": factor} for factor in FACTORS]
    for name, (method, function) in readers.items():
        values = twins.fixed_by(method).apply(function, np.arange(len(twins.frames.rows))).numpy()
        original, *others = values.reshape(len(tested), 1 + len(FACTORS), -1).transpose(1, 0, 2)
        for row, other in zip(rows, others, strict=True):
            row[name] = _properties.moved_share(original, other)
    return rows


def sparsity(subject: Subject) -> Rows:
    """The share of the dimensions that hold 90% of a test embedding's squared length."""
    tested = subject.positions("iid", "ood")
    embeddings = subject.embed(subject.trained, tested)
    variants = {
        "embedding": embeddings,
        "in random axes": _properties.rotated(embeddings),
        "untrained": subject.embed(subject.untrained, tested),
    }
    return [{name: _properties.active_share(values) for name, values in variants.items()}]


def invariance(subject: Subject) -> Rows:
    """The mean cosine between test embeddings and training embeddings, by what the two pairs share."""
    catalog, training, rows = subject.catalog, _some(subject.positions("train"), _MOST_COMPARED), []
    for encoder, method in subject.encoders.items():
        known = subject.embed(method, training)
        for part in subject.test_parts:
            tested = _some(subject.positions(part), _MOST_COMPARED)
            action, thing = (labels[tested, None] == labels[training] for labels in (catalog.action, catalog.object))
            kinds = {"same action and object": action & thing, "same action": action & ~thing, "other action": ~action}
            asked = subject.embed(method, tested)
            cosines = {name: _properties.mean_cosine(asked, known, chosen) for name, chosen in kinds.items()}
            rows.append({"encoder": encoder, "set": part.upper(), **cosines})
    return rows


def objects(subject: Subject) -> Rows:
    """ACIA's EI with the objects as environments: what a test embedding tells of its object, given its action."""
    catalog, rows = subject.catalog, []
    tested = np.setdiff1d(subject.positions("iid", "ood"), np.flatnonzero(catalog.object < 0))
    for encoder, method in subject.encoders.items() if len(tested) else ():
        found = environment_independence(subject.embed(method, tested), catalog.action[tested], catalog.object[tested])
        rows.append({"encoder": encoder, "EI": found[0], "EI shuffled": found[1]})
    return rows


def _some(positions: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(positions)[:most])


MEASURES: dict[str, Callable[[Subject], Rows]] = {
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
    )
}
WITHOUT_TRAINING = ("cells", "examples", "images")
