"""Measuring the method `words`. It needs no training, so any pair can test it."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from cdelib.messages import CdelibError
from cdetools.study.measured_run import MeasuredPairRun
from cdetools.words.ask import WordReader
from cdetools.words.method import direction, first_of_each, word_scores, word_weights

_MOST_PAIRS, _DRAWS, _SHOTS = 500, 20, (1, 2, 5)
_TUNED_ON = {"chop": ("apple", "broccoli", "cauliflower", "lemon", "orange", "potato", "turnip")}


def words(run: MeasuredPairRun) -> list[dict[str, Any]]:
    """Accuracy on a fixed random sample of the pairs, without those that the phrases were tuned on."""
    method: Any = run.untrained
    if not hasattr(method, "states"):
        raise CdelibError(f"This measure is for words, not {run.plan.method.name}.")
    fresh = ~np.isin(run.pairs.labels("object") or [""] * len(run.pairs), _TUNED_ON.get(run.pairs.name, ()))
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(fresh))[:_MOST_PAIRS]
    states, action = method.states().cpu(), torch.from_numpy(run.index.action[chosen])
    (before, after), found = WordReader(method.actions, method.backbone, states).frames(run.pairs.take(chosen))
    changed, unit = torch.tensor(found), torch.from_numpy(run.index.unit[chosen])

    def right(scores: torch.Tensor) -> torch.Tensor:
        return ((scores.argmax(dim=1) == action) & changed).float()

    def with_examples(count: int, seed: int) -> torch.Tensor:
        order = torch.randperm(len(action), generator=torch.Generator().manual_seed(seed))
        shown = order[first_of_each(action[order], count)]
        weights = word_weights(states, (direction(before[shown], after[shown]), action[shown]))
        # Not on the examples, nor on a pair that shares their group, unless that leaves none.
        apart = ~torch.isin(unit, unit[shown])
        tested = apart if apart.float().mean() > 0.2 else ~torch.isin(torch.arange(len(action)), shown)
        return right(word_scores(weights, before, after))[tested]

    row = {
        "majority class": action.bincount().max() / len(action),
        "after alone": (F.linear(after, F.normalize(states[:, 1], dim=1)).argmax(dim=1) == action).float().mean(),
        "words": right(word_scores(word_weights(states), before, after)).mean(),
        **{
            f"{count}-shot": torch.cat([with_examples(count, seed) for seed in range(_DRAWS)]).mean()
            for count in _SHOTS
        },
        "said no change": 1 - changed.float().mean(),
    }
    return [{"pairs": len(action)} | {name: float(value) for name, value in row.items()}]
