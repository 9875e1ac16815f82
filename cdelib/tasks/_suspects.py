"""Finding wrong labels. A model memorises its training labels, so each is judged by probes that never saw it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cdelib.data import PairIndex
from cdelib.models import RidgeReader, reader_weights

_FOLDS, _RIDGE = 5, 0.5


def held_out_probabilities(blocks: Sequence[Tensor], index: PairIndex) -> Tensor:
    """[pairs, actions], by cross-validation over the groups. Each block of features has a probe of its own."""
    action, count = torch.from_numpy(index.action), len(index.action_names)
    fold = torch.from_numpy(index.partition(np.ones(index.size, bool), [1] * _FOLDS, np.random.default_rng(0)))
    if len(fold.unique()) < 2:
        fold = torch.arange(index.size) % _FOLDS
    targets = F.one_hot(action, count).float()
    scores = torch.stack([RidgeReader(b.shape[1], count, _RIDGE).fit(b, targets, fold) for b in blocks], dim=1)
    return (reader_weights(scores, action, [0.0] * len(blocks)) @ scores).softmax(dim=1)
