"""Splitting a table of images, so that no image or group is on both sides."""

import numpy as np

from cdelib.acia.samples import SampleRequest
from cdelib.data.links import UNUSED, PairIndex, Split, no_parts
from cdelib.data.split_variants import with_train_size
from cdelib.messages import CdelibError, counted, listed


def split_images(index: PairIndex, own: list[str] | None, request: SampleRequest) -> Split:
    """The index's objects are the environments, and `own` is the table's split column."""
    if request.shift not in ("auto", "none", "environment", "table"):
        raise CdelibError(f"shift={request.shift} is for pairs. An image table takes auto, none, environment or table.")
    if request.shift == "environment" and len(index.object_names) < 3:
        raise CdelibError("Holding out an environment takes at least three. Use --shift none.")
    if request.shift == "table" and own is None:
        raise CdelibError("shift=table needs a split column, with train, val, iid, ood or test in each row.")
    rng = np.random.default_rng(request.seed)
    if index.groups_are_objects:
        index = index.without_groups()
    if own is not None and request.shift in ("auto", "table") and not request.hold_out:
        shift, parts = "table", _from_table(index, np.array(own, dtype="U5"), rng)
    else:
        shift, parts = _drawn(index, request, rng)

    too_few = shift == "none" and request.shift == "auto"
    notes = ["No environment is held out, because that takes at least three."] if too_few else []
    training = parts == "train"
    if (leaked := ~training & (parts != UNUSED) & index.linked_to(training)).any():
        notes.append(f"{counted(leaked.sum(), 'image')} left out of the tests, for a group or a copy in training.")
    parts[leaked] = UNUSED
    if len(np.unique(index.object[training])) < 2:
        raise CdelibError("Training needs images from at least two environments. Check the environment column.")
    if not np.isin(parts, ["iid", "ood"]).any():
        raise CdelibError("No image is left to test on. Add images, or mark some as test in the split column.")
    unseen = [index.object_names[at] for at in np.setdiff1d(index.object[parts == "ood"], index.object[training])]
    if unlearnt := [index.action_names[at] for at in np.setdiff1d(index.action, index.action[training])]:
        notes.append(f"No training image has the label {listed(unlearnt)}, which therefore counts as wrong.")
    return with_train_size(index, Split(shift, parts, unseen, notes), request.train_size, request.seed)


def _from_table(index: PairIndex, parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    seen = np.isin(index.object, index.object[parts == "train"])
    parts = np.where(parts == "test", np.where(seen, "iid", "ood"), parts)
    if (parts == "train").any() and not (parts == "val").any():
        parts[index.partition(parts == "train", (0.85, 0.15), rng) == 1] = "val"
    return parts


def _drawn(index: PairIndex, request: SampleRequest, rng: np.random.Generator) -> tuple[str, np.ndarray]:
    parts = no_parts(index.size)
    if request.hold_out:
        parts[index.showing(request.hold_out, "environment")] = "ood"
        if len(index.object_names) - len(request.hold_out) < 2:
            raise CdelibError("Training needs images from at least two environments. Name fewer in hold_out.")
    elif request.shift != "none" and len(index.object_names) > 2:
        parts[index.object == rng.integers(len(index.object_names))] = "ood"
    numbers = index.partition(parts == UNUSED, (0.70, 0.15, 0.15), rng)
    for number, part in enumerate(("train", "val", "iid")):
        parts[numbers == number] = part
    return "environment" if (parts == "ood").any() else "none", parts
