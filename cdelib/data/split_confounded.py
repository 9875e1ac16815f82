"""The confounded shift: in training an object gives its action away, and in the OOD set it does something else."""

import numpy as np

from cdelib.data.links import DRAWS, PARTS, SHARES, UNUSED, ImpossibleShiftError, PairIndex, Split
from cdelib.data.split_variants import GROUPS_ARE_OBJECTS


def confounded_split(index: PairIndex, strength: float, seed: int) -> Split:
    """The share `strength` of training and validation is drawn from the usual cells, and the rest from all cells.

    The test sets and the sizes of all four parts do not depend on `strength`.
    """
    if len(index.object_names) < 2:
        raise ImpossibleShiftError("confounded", "the table has no object column with two or more objects")
    if len(np.unique(index.cell[index.cell >= 0])) == len(index.object_names):
        raise ImpossibleShiftError("confounded", "each object has only one action, which leaves no other to test")
    bound, rng = index.binding(), np.random.default_rng(seed)
    usual, pools = _usual_pairs_and_pools(bound, rng)
    parts = np.where(np.isin(pools, ["iid", "ood"]), pools, UNUSED)
    may_be_drawn = np.zeros(index.size, bool)
    for part in ("train", "val"):
        # As many pairs as the usual cells can supply alone, at full strength.
        from_usual = _shuffled(index, (pools == part) & usual, rng)
        from_all = _shuffled(index, pools == part, rng)[: len(from_usual)]
        may_be_drawn[from_usual] = may_be_drawn[from_all] = True
        drawn = from_all[: round((1 - strength) * len(from_all))]
        parts[drawn] = parts[from_usual[~np.isin(from_usual, drawn)][: len(from_all) - len(drawn)]] = part
    parts[(pools != UNUSED) & ~usual & ~bound.linked_to(may_be_drawn)] = "ood"
    note = f"{usual[parts == 'train'].mean():.0%} of the training pairs show their object's usual action."
    notes = [GROUPS_ARE_OBJECTS.replace("IID", "test"), note] if bound is not index else [note]
    return Split("confounded", parts, index.names_of("compositional", parts == "ood"), notes)


def _usual_pairs_and_pools(index: PairIndex, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs show their object's usual action, and the part that each pair may go to."""
    best, fewest_lost = None, index.size
    for _ in range(DRAWS):
        usual = index.action == _usual_actions(index, rng)[index.object]
        pools = np.array(PARTS, dtype="U5")[index.partition(np.ones(index.size, bool), SHARES, rng)]
        pools[(pools == "iid") & ~usual] = "ood"
        index.drop_leaks(pools)
        # At every strength, training must be able to show each tested action and object.
        taught = (pools == "train") & usual & (index.object >= 0)
        untaught = ~np.isin(index.action, index.action[taught]) | ~np.isin(index.object, index.object[taught])
        pools[untaught] = UNUSED
        actions = len(np.unique(index.action[taught]))
        complete = {*pools[usual]} >= set(PARTS[:3]) and "ood" in pools and 1 < actions <= taught.sum() / 2
        if complete and untaught.sum() < fewest_lost:
            best, fewest_lost = (usual, pools), untaught.sum()
        if fewest_lost == 0:
            break
    if best is None:
        raise ImpossibleShiftError("confounded", "one action of each object leaves too few unlinked pairs for the sets")
    return best


def _usual_actions(index: PairIndex, rng: np.random.Generator) -> np.ndarray:
    """For each object, the one of its actions that has the fewest pairs so far. Those with less choice go first."""
    pairs = np.zeros((len(index.object_names), len(index.action_names)), int)
    np.add.at(pairs, (index.object[index.object >= 0], index.action[index.object >= 0]), 1)
    usual, covered = np.zeros(len(pairs), int), np.zeros(pairs.shape[1], int)
    for object_id in sorted(rng.permutation(len(pairs)), key=lambda at: np.count_nonzero(pairs[at])):
        usual[object_id] = action = min(rng.permutation(np.flatnonzero(pairs[object_id])), key=lambda at: covered[at])
        covered[action] += pairs[object_id, action]
    return usual


def _shuffled(index: PairIndex, among: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions in random order, with one pair of each action first, so that a draw from the front has them all."""
    order = rng.permutation(np.flatnonzero(among))
    firsts = np.sort(np.unique(index.action[order], return_index=True)[1])
    return np.concatenate([order[firsts], np.delete(order, firsts)])
