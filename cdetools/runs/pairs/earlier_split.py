"""Repeating an earlier run's split on a table that has grown, or whose labels were corrected."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cdelib.data.links import PARTS, UNUSED, PairIndex, Split
from cdelib.data.media.frames import Frame
from cdelib.data.pairs import Pairs
from cdelib.data.problems import FrameInfo
from cdelib.messages import CdelibError, counted
from cdelib.settings import SplitSettings
from cdetools.runs import records
from cdetools.runs.records import read_used


def earlier_split(pairs: Pairs, infos: Mapping[Frame, FrameInfo], index: PairIndex, settings: SplitSettings) -> Split:
    """Old pairs keep their parts. A new one trains, unless it shares a group or a held-out object with a test."""
    folder = Path(str(settings.split_from)).expanduser()
    record = records.read_run(folder)[0]
    shift, held_out = record["split"]["shift"], record["split"]["held_out"]
    if "pairs" not in record["data"] or record["settings"].get("folds"):
        raise CdelibError(f"The run {folder} has no one split of pairs to repeat. Name a run on pairs, without folds.")
    if settings.shift not in ("auto", shift):
        raise CdelibError(f"The run {folder} has the shift {shift}, not {settings.shift}. Leave shift out.")
    old = _old_parts(folder, pairs, infos)
    new = np.array([part is None for part in old])
    parts = np.array([part or UNUSED for part in old], dtype="U5")
    if not np.isin(parts, ["iid", "ood"]).any() or not (parts == "train").any():
        raise CdelibError(f"The table lacks the training or the test pairs of {folder}. Check both paths.")

    keys, names = (
        (index.cell, index.cell_name) if shift == "compositional" else (index.object, index.object_names.__getitem__)
    )
    held = np.array([key >= 0 and names(key) in held_out for key in keys])
    index = index.without_groups() if shift != "none" and index.groups_are_objects else index
    unit = index.unit
    parts[new] = "train"
    for part in ("val", "iid"):
        parts[new & np.isin(unit, unit[~new & (parts == part)])] = part
    parts[new & held] = "ood"
    if shift == "table" and (own := pairs.labels("split")):
        named = new & np.isin(own, PARTS)
        parts[named] = np.array(own)[named]
    for mine, others in ((["train"], PARTS[1:]), (["val"], ["train", "iid", "ood"]), (["iid", "ood"], PARTS[:2])):
        parts[new & np.isin(parts, mine) & index.linked_to(np.isin(parts, others))] = UNUSED
    untaught = (parts != UNUSED) & ~np.isin(index.action, index.action[parts == "train"])
    parts[untaught] = UNUSED

    placed = ", ".join(
        f"{count:,} {part or 'left out'}" for part in (*PARTS, UNUSED) if (count := (parts[new] == part).sum())
    )
    notes = [f"The earlier run's {counted(int((~new).sum()), 'pair')} stay where they were. New: {placed or 'none'}."]
    notes += [f"{counted(int(untaught.sum()), 'pair')} left out, whose action is not in training."] * bool(
        untaught.any()
    )
    return Split(shift, parts, index.names_of(shift, parts == "ood"), notes, new)


def _old_parts(folder: Path, pairs: Pairs, infos: Mapping[Frame, FrameInfo]) -> list[str | None]:
    """Found by pixels and box, else by pixels, else by name."""
    used = [sample for sample in read_used(folder) if sample.part in (*PARTS, UNUSED)]
    known = {key: s.part for s in used for key in ((s.pixels, s.box), s.pixels, s.names)}
    found = []
    for *frames, box in zip(pairs.before, pairs.after, pairs.boxes or [None] * len(pairs), strict=True):
        pixels, names = tuple(infos[frame].pixels for frame in frames), tuple(frame.label for frame in frames)
        found.append(next((known[key] for key in ((pixels, box), pixels, names) if key in known), None))
    return found
