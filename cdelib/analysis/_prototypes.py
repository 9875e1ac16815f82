"""Answers that need only embeddings and one prototype for each action."""

import itertools

import numpy as np

from cdelib.analysis._geometry import unit


def prototype(examples: np.ndarray) -> np.ndarray:
    return unit(unit(examples).mean(axis=0))


def with_taught(shares: np.ndarray, embeddings: np.ndarray, known: np.ndarray, taught: np.ndarray) -> np.ndarray:
    """Probabilities with a column added for each `taught` prototype. Such an action wins where it is the nearest."""
    cosines = unit(embeddings) @ np.concatenate([known, taught]).T
    rivals = np.column_stack([cosines[:, : len(known)].max(axis=1), cosines[:, len(known) :]])
    odds = np.exp((rivals - rivals.max(axis=1, keepdims=True)) / 0.05)
    joined = np.column_stack([odds[:, :1] * shares / shares.max(axis=1, keepdims=True), odds[:, 1:]])
    return joined / joined.sum(axis=1, keepdims=True)


def best_two(embeddings: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """[N, 2]: the actions, perhaps one twice, whose prototypes add up to the direction nearest to each embedding."""
    couples = np.array(list(itertools.combinations_with_replacement(range(len(prototypes)), 2)))
    gram, likeness = prototypes @ prototypes.T, unit(embeddings) @ prototypes.T
    one, other = couples.T
    # Opposites nearly cancel, and the floor keeps their remainder from being blown up into a direction.
    lengths = np.sqrt(np.maximum(gram[one, one] + gram[other, other] + 2 * gram[one, other], 1))
    return couples[((likeness[:, one] + likeness[:, other]) / lengths).argmax(axis=1)]
