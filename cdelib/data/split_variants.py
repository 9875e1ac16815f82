"""Splits other than the two shifts, and changes to a split: folds, a table's own column, validation, less training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cdelib.data.links import DRAWS, UNUSED, PairIndex, Split, no_parts
from cdelib.messages import CdelibError, counted, listed


def table_split(index: PairIndex, own: Sequence[str] | None) -> Split:
    """`own` is the table's split column."""
    if own is None:
        raise CdelibError("shift=table needs a split column, with train, val, iid, ood or test in each row.")
    parts = np.array(own, dtype="U5")
    notes, training = [], parts == "train"
    if not training.any():
        raise CdelibError("The split column marks no row as train. Mark some, or use --shift none.")
    if not np.isin(parts, ["iid", "ood", "test"]).any():
        if not (parts == "val").any():
            raise CdelibError("The split column marks no row for testing. Mark some as test, or use --shift none.")
        parts[parts == "val"] = "test"
        notes.append("The table has no test rows, so its validation rows are the test set.")
    unseen = (index.object >= 0) & ~np.isin(index.object, index.object[training])
    parts[parts == "test"] = np.where(unseen[parts == "test"], "ood", "iid")
    if untaught := set(index.action[parts != UNUSED]) - set(index.action[training]):
        names = listed([repr(index.action_names[action]) for action in sorted(untaught)])
        raise CdelibError(
            f"The split column tests {names}, but no train row has that action. Move some of its rows to train."
        )
    if blank := int((parts == UNUSED).sum()):
        notes.append(f"{counted(blank, 'pair')} left out for an empty split cell.")
    return Split("table", parts, index.names_of("systematic", unseen & (parts == "ood")), notes)


def draw_folds(index: PairIndex, count: int, seed: int) -> list[Split]:
    """Splits in which each group is tested once."""
    units = len(np.unique(index.unit))
    if units < count:
        raise CdelibError(f"{count} folds need {count} groups that share no image, but there are only {units}.")
    fold = index.partition(np.ones(index.size, bool), [1] * count, np.random.default_rng(seed))
    splits = []
    for number in range(count):
        parts = no_parts(index.size)
        parts[~index.linked_to(fold == number)] = "train"
        parts[fold == number] = "iid"
        parts[~np.isin(index.action, index.action[parts == "train"])] = UNUSED
        if not (parts == "iid").any():
            raise CdelibError(
                f"Fold {number + 1} has no action that the other folds could teach: each action must occur in "
                "several groups that share no image. Check the group column, or use fewer folds."
            )
        splits.append(Split("none", parts))
    return splits


def with_validation(index: PairIndex, split: Split, seed: int) -> Split:
    """The split, with some training groups set aside for validation if it has none."""
    if (split.parts == "val").any():
        return split
    rng, training = np.random.default_rng([seed, 1]), split.parts == "train"
    for _ in range(DRAWS):
        parts = split.parts.copy()
        parts[index.partition(training, (0.85, 0.15), rng) == 1] = "val"
        parts[(parts == "val") & index.linked_to(parts == "train")] = UNUSED
        if (parts == "val").any() and set(index.action[parts == "train"]) == set(index.action[training]):
            note = f"{counted((parts == 'val').sum(), 'training pair')} were set aside for validation."
            return replace(split, parts=parts, notes=[*split.notes, note])
    raise CdelibError("The training pairs are too few to set any aside for validation. Use --selection last.")


def with_train_size(index: PairIndex, split: Split, size: int | None, seed: int) -> Split:
    training = np.random.default_rng([seed, 3]).permutation(split.positions("train"))
    if size is None or len(training) <= size:
        return split
    firsts = np.zeros(len(training), bool)
    firsts[np.unique(index.action[training], return_index=True)[1]] = True
    if firsts.sum() > size:
        raise CdelibError(f"train_size is {size}, but there are {firsts.sum()} actions to learn. Raise it.")
    parts = split.parts.copy()
    parts[training[~firsts][size - firsts.sum() :]] = UNUSED
    return replace(split, parts=parts)


def with_train_objects(index: PairIndex, split: Split, count: int | None, seed: int) -> Split:
    """The split, trained and validated on at most `count` objects. Those that teach every action come first."""
    training = split.parts == "train"
    things = np.random.default_rng([seed, 4]).permutation(np.unique(index.object[training])).tolist()
    if count is None or len(things) <= count:
        return split
    teaches = {thing: set(index.action[training & (index.object == thing)]) for thing in things}
    kept: list[int] = []
    untaught = set(index.action[training])
    while untaught or len(kept) < count:
        kept.append(max((thing for thing in things if thing not in kept), key=lambda t: len(teaches[t] & untaught)))
        untaught -= teaches[kept[-1]]
    if len(kept) > count:
        raise CdelibError(f"train_objects is {count}, but it takes {len(kept)} objects to show every action. Raise it.")
    parts = np.where(np.isin(split.parts, ["train", "val"]) & ~np.isin(index.object, kept), UNUSED, split.parts)
    if (split.parts == "val").any() and not (parts == "val").any():
        raise CdelibError(f"train_objects={count} leaves no validation pairs. Raise it, or use --selection last.")
    note = f"Training has {count} of its {len(things)} objects, so some IID pairs show unseen ones too."
    return replace(split, parts=parts, notes=[*split.notes, note])
