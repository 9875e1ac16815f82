"""Splits other than the two shifts, and changes to a split: folds, a table's own column, validation, less training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cdelib.data.links import DRAWS, UNUSED, PairIndex, Split
from cdelib.messages import CdelibError, counted, listed

GROUPS_ARE_OBJECTS = "The groups are the objects, so IID pairs share groups with training, but no image."
NEEDS_SCENES = "Each class needs several groups or scenes that share no video, picture or near copy"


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
    if untaught := [repr(index.action_names[at]) for at in np.setdiff1d(index.action, index.action[training])]:
        raise CdelibError(f"The split column tests {listed(untaught)}, but no train row has it. Move some to train.")
    if (index.linked_to(training) & (parts == "iid")).any():  # the check allows no other link
        notes.append(GROUPS_ARE_OBJECTS)
    return Split("table", parts, index.names_of("systematic", unseen & (parts == "ood")), notes)


def too_few_units(index: PairIndex, need: str) -> CdelibError:
    units, (has_groups, has_videos) = len(np.unique(index.unit)), index.links[:, :2].max(axis=0) >= 0
    remedies = [f"use --folds {units}"] * (units > 1)
    remedies += ["cut the videos into a file for each unrelated scene"] if has_videos else []
    remedies += ["remove the group column if the rows are unrelated"] if has_groups else []
    return CdelibError(
        f"The rows fall into only {counted(units, 'group')}, since those that share a video or a picture stay "
        f"together, and {need}. {', or '.join(['Add other recordings', *remedies])}."
    )


def draw_folds(index: PairIndex, count: int, seed: int) -> list[Split]:
    """Splits in which each group is tested once."""
    if len(np.unique(index.unit)) < count:
        raise too_few_units(index, f"{count} folds need one each")
    fold = index.partition(np.ones(index.size, bool), [1] * count, np.random.default_rng(seed))
    splits = []
    for number in range(count):
        parts = np.select([fold == number, index.linked_to(fold == number)], ["iid", UNUSED], "train")
        parts[~np.isin(index.action, index.action[parts == "train"])] = UNUSED
        if not (parts == "iid").any():
            raise CdelibError(f"The other folds teach no action of fold {number + 1}. {NEEDS_SCENES}.")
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
    object_ids = np.random.default_rng([seed, 4]).permutation(np.unique(index.object[training])).tolist()
    if count is None or len(object_ids) <= count:
        return split
    teaches = {object_id: set(index.action[training & (index.object == object_id)]) for object_id in object_ids}
    kept: list[int] = []
    untaught = set(index.action[training])
    while untaught or len(kept) < count:
        kept.append(
            max(
                (object_id for object_id in object_ids if object_id not in kept),
                key=lambda t: len(teaches[t] & untaught),
            )
        )
        untaught -= teaches[kept[-1]]
    if len(kept) > count:
        raise CdelibError(f"train_objects is {count}, but it takes {len(kept)} objects to show every action. Raise it.")
    parts = np.where(np.isin(split.parts, ["train", "val"]) & ~np.isin(index.object, kept), UNUSED, split.parts)
    if (split.parts == "val").any() and not (parts == "val").any():
        raise CdelibError(f"train_objects={count} leaves no validation pairs. Raise it, or use --selection last.")
    note = f"Training has {count} of its {len(object_ids)} objects, so some IID pairs show unseen ones too."
    return replace(split, parts=parts, notes=[*split.notes, note])
