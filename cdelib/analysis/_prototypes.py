"""Answers that need only embeddings and one prototype for each action."""

import itertools

import numpy as np

from cdelib.analysis._geometry import unit


def prototype(examples: np.ndarray) -> np.ndarray:
    return unit(unit(examples).mean(axis=0))


def best_two(embeddings: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """[N, 2]: the actions, perhaps one twice, whose prototypes add up to the direction nearest to each embedding."""
    couples = np.array(list(itertools.combinations_with_replacement(range(len(prototypes)), 2)))
    gram, likeness = prototypes @ prototypes.T, unit(embeddings) @ prototypes.T
    one, other = couples.T
    # Opposites nearly cancel, and the floor keeps their remainder from being blown up into a direction.
    lengths = np.sqrt(np.maximum(gram[one, one] + gram[other, other] + 2 * gram[one, other], 1))
    return couples[((likeness[:, one] + likeness[:, other]) / lengths).argmax(axis=1)]
