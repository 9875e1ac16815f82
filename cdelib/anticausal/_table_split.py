"""Splitting a table of images, so that no image or group is on both sides."""

import numpy as np

from cdelib._errors import CdelibError
from cdelib.anticausal._images import Request
from cdelib.data._split import with_train_size
from cdelib.data._split_catalog import UNUSED, Catalog, Split, no_parts
from cdelib.data._wording import counted, listed


def split_images(catalog: Catalog, own: list[str] | None, request: Request) -> Split:
    """The catalog's objects are the environments, and `own` is the table's split column."""
    if request.shift not in ("auto", "none", "environment", "table"):
        raise CdelibError(f"shift={request.shift} is for pairs. An image table takes auto, none, environment or table.")
    if request.shift == "environment" and len(catalog.object_names) < 3:
        raise CdelibError("Holding out an environment takes at least three. Use --shift none.")
    if request.shift == "table" and own is None:
        raise CdelibError("shift=table needs a split column, with train, val, iid, ood or test in each row.")
    rng = np.random.default_rng(request.seed)
    if own is not None and request.shift in ("auto", "table"):
        shift, parts = "table", _from_table(catalog, np.array(own, dtype="U5"), rng)
    else:
        shift, parts = _drawn(catalog, request.shift != "none" and len(catalog.object_names) > 2, rng)

    too_few = shift == "none" and request.shift == "auto"
    notes = ["No environment is held out, because that takes at least three."] if too_few else []
    training = parts == "train"
    if (leaked := ~training & (parts != UNUSED) & catalog.shares_image(training)).any():
        notes.append(f"{counted(leaked.sum(), 'image')} left out of the tests, as copies of training images.")
    parts[leaked] = UNUSED
    if len(np.unique(catalog.object[training])) < 2:
        raise CdelibError("Training needs images from at least two environments. Check the environment column.")
    if not np.isin(parts, ["iid", "ood"]).any():
        raise CdelibError("No image is left to test on. Add images, or mark some as test in the split column.")
    unseen = [catalog.object_names[at] for at in np.setdiff1d(catalog.object[parts == "ood"], catalog.object[training])]
    if unlearnt := [catalog.action_names[at] for at in np.setdiff1d(catalog.action, catalog.action[training])]:
        notes.append(f"No training image has the label {listed(unlearnt)}, which therefore counts as wrong.")
    return with_train_size(catalog, Split(shift, parts, unseen, notes), request.train_size, request.seed)


def _from_table(catalog: Catalog, parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    seen = np.isin(catalog.object, catalog.object[parts == "train"])
    parts = np.where(parts == "test", np.where(seen, "iid", "ood"), parts)
    if (parts == "train").any() and not (parts == "val").any():
        parts[catalog.deal(parts == "train", (0.85, 0.15), rng) == 1] = "val"
    return parts


def _drawn(catalog: Catalog, hold_out: bool, rng: np.random.Generator) -> tuple[str, np.ndarray]:
    parts = no_parts(catalog.size)
    if hold_out:
        parts[catalog.object == rng.integers(len(catalog.object_names))] = "ood"
    hand = catalog.deal(parts == UNUSED, (0.70, 0.15, 0.15), rng)
    for number, part in enumerate(("train", "val", "iid")):
        parts[hand == number] = part
    return "environment" if hold_out else "none", parts
