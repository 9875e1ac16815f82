"""Leak-free splits. No draw looks at anything but labels, groups and which images are the same."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cdelib._util import CdelibError, counted, listed
from cdelib.data._split_index import PARTS, UNUSED, PairIndex, Split, no_parts

_DRAWS = 100
_SHARES = (0.70, 0.15, 0.15)


class ImpossibleShiftError(CdelibError):
    def __init__(self, shift: str, reason: str) -> None:
        super().__init__(f"A {shift} shift is impossible: {reason}. Use --shift none.")
        self.reason = reason


def draw_split(index: PairIndex, shift: str, seed: int, own: Sequence[str] | None = None) -> Split:
    """`own` is the table's split column."""
    if shift == "table" or (shift == "auto" and own is not None):
        if own is None:
            raise CdelibError("shift=table needs a split column, with train, val, iid, ood or test in each row.")
        return _from_table(index, np.array(own, dtype="U5"))
    if shift != "auto":
        return _drawn(index, shift, np.random.default_rng(seed))
    try:
        return draw_split(index, "systematic", seed)
    except ImpossibleShiftError as error:
        split = draw_split(index, "none", seed)
        return replace(split, notes=[f"There is no OOD set, because {error.reason}.", *split.notes])


def draw_folds(index: PairIndex, count: int, seed: int) -> list[Split]:
    """Splits in which each group is tested once."""
    units = len(np.unique(index.unit))
    if units < count:
        raise CdelibError(f"{count} folds need {count} groups that share no image, but there are only {units}.")
    fold = index.partition(np.ones(index.size, bool), [1] * count, np.random.default_rng(seed))
    splits = []
    for number in range(count):
        parts = no_parts(index.size)
        parts[~index.shares_image(fold == number)] = "train"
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
    for _ in range(_DRAWS):
        parts = split.parts.copy()
        parts[index.partition(training, (0.85, 0.15), rng) == 1] = "val"
        parts[(parts == "val") & index.shares_image(parts == "train")] = UNUSED
        if (parts == "val").any() and set(index.action[parts == "train"]) == set(index.action[training]):
            note = f"{counted((parts == 'val').sum(), 'training pair')} were set aside for validation."
            return replace(split, parts=parts, notes=[*split.notes, note])
    raise CdelibError("The training pairs are too few to set any aside for validation. Use --selection last.")


def with_unseen_validation(index: PairIndex, split: Split, seed: int) -> Split:
    """The split, validated on objects (or cells) that are taken out of training, as the OOD set's are."""
    shift = "compositional" if split.shift == "compositional" else "systematic"
    split = with_validation(index, split, seed)
    rng, training = np.random.default_rng([seed, 2]), split.parts == "train"
    for _ in range(_DRAWS):
        held = _hold_out(index, training, shift, 1 / 5, rng)
        parts = split.parts.copy()
        parts[(parts == "val") | (held & np.isin(parts, ["train", "iid"]))] = UNUSED
        parts[held & (training | (split.parts == "val")) & ~index.shares_image(parts == "train")] = "val"
        parts[(parts == "val") & index.shares_image(np.isin(parts, ["iid", "ood"]))] = UNUSED
        if {*split.parts} - {UNUSED} <= {*parts}:
            names = listed(_names(index, shift, parts == "val"))
            return replace(split, parts=parts, notes=[*split.notes, f"Held out for validation: {names}."])
    raise CdelibError(
        "selection=held-out-objects is impossible: no training object can be spared without losing an action. "
        "Use --selection validation."
    )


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


def _drawn(index: PairIndex, shift: str, rng: np.random.Generator) -> Split:
    everything = np.ones(index.size, bool)
    units = len(np.unique(index.unit))
    if units < 3:
        raise CdelibError(
            f"The pairs fall into only {counted(units, 'group')}, and training, validation and test need one each. "
            "Add groups, use --folds 2, or remove the group column if the pairs are unrelated."
        )
    if shift != "none" and len(index.object_names) < 2:
        raise ImpossibleShiftError(shift, "the table has no object column with two or more objects")

    best, fewest_lost = None, index.size
    for _ in range(_DRAWS):
        parts = np.array(PARTS, dtype="U5")[index.partition(everything, _SHARES, rng)]
        if shift != "none":
            held = _hold_out(index, everything, shift, 1 / 3, rng)
            if not held.any():
                raise ImpossibleShiftError(shift, _NOTHING_TO_HOLD_OUT[shift])
            parts[held] = np.where(parts[held] == "iid", "ood", UNUSED) if index.images_recur else "ood"
        _drop_leaks(index, parts)
        lost = _drop_untaught(index, parts, shift)
        complete = {*parts} >= set(PARTS[:3] if shift == "none" else PARTS)
        if complete and len(set(index.action[parts == "train"])) > 1 and lost < fewest_lost:
            best, fewest_lost = parts, lost
        if fewest_lost == 0:
            break
    if best is None:
        reason = "no division of the groups leaves pairs in every set whose actions and objects occur in training"
        if shift != "none":
            raise ImpossibleShiftError(shift, reason)
        raise CdelibError(f"The pairs cannot be split: {reason}. Each action needs several groups that share no image.")

    notes = []
    if fewest_lost:
        notes.append(f"{counted(fewest_lost, 'pair')} left out, whose action or object is too rare to be in training.")
    if shift != "none" and index.images_recur:
        notes.append("Images recur across pairs, so OOD pairs come from the test groups only.")
    if shift == "none" and (leaky := int((best == UNUSED).sum()) - fewest_lost):
        notes.append(f"{counted(leaky, 'pair')} left out for sharing an image with another set.")
    return Split(shift, best, _names(index, shift, best == "ood"), notes)


_NOTHING_TO_HOLD_OUT = {
    "systematic": "every object has an action that no other object has",
    "compositional": "no (action, object) cell has both its action and its object in another cell",
}


def _hold_out(index: PairIndex, among: np.ndarray, shift: str, share: float, rng: np.random.Generator) -> np.ndarray:
    """The pairs of about `share` of the objects or cells, such that the rest still teaches all that they need."""
    key = index.object if shift == "systematic" else index.cell
    needs: dict[int, set[tuple[str, int]]] = {}
    for candidate, action, thing in np.unique(np.column_stack([key, index.action, index.object])[among], axis=0):
        needs.setdefault(candidate, set()).add(("action", action))
        if shift == "compositional":
            needs[candidate].add(("object", thing))
    teachers = Counter(need for found in needs.values() for need in found)
    candidates = sorted(needs.keys() - {-1})
    held: list[int] = []
    for candidate in rng.permutation(candidates):
        if len(held) < max(1, round(share * len(candidates))) and all(teachers[n] > 1 for n in needs[candidate]):
            teachers.subtract(needs[candidate])
            held.append(candidate)
    return np.isin(key, held)


def _drop_leaks(index: PairIndex, parts: np.ndarray) -> None:
    parts[(parts != "train") & index.shares_image(parts == "train")] = UNUSED
    parts[np.isin(parts, ["iid", "ood"]) & index.shares_image(parts == "val")] = UNUSED


def _drop_untaught(index: PairIndex, parts: np.ndarray, shift: str) -> int:
    """Drop the pairs whose action, or whose supposedly seen object, training lacks. Returns their number."""
    training = parts == "train"
    untaught = ~np.isin(index.action, index.action[training])
    if shift != "none":
        unseen = (index.object >= 0) & ~np.isin(index.object, index.object[training])
        untaught |= unseen & (parts != "ood") if shift == "systematic" else unseen
    untaught &= parts != UNUSED
    parts[untaught] = UNUSED
    return int(untaught.sum())


def _names(index: PairIndex, shift: str, chosen: np.ndarray) -> list[str]:
    if shift == "compositional":
        return [index.cell_name(cell) for cell in np.unique(index.cell[chosen])]
    return [index.object_names[thing] for thing in np.unique(index.object[chosen]) if thing >= 0]


def _from_table(index: PairIndex, parts: np.ndarray) -> Split:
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
    return Split("table", parts, _names(index, "systematic", unseen & (parts == "ood")), notes)
