"""Finding, before any training, all that is wrong with a table of pairs or of single images."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
from PIL import Image

from cdelib.data.check_labels import label_problems, rows_by
from cdelib.data.links import LINKS, index_rows
from cdelib.data.media.faults import FrameError
from cdelib.data.media.frames import Frame, read_frame, read_stored
from cdelib.data.media.views import Box, box_region
from cdelib.data.near_copies import find_originals, signature
from cdelib.data.pairs import Pairs, labels_in
from cdelib.data.problems import CheckReport, FrameInfo, Problem, Remark, Rows
from cdelib.messages import CdelibError, progress

Probe = Callable[[Frame], FrameInfo]
_FRAMES_IN_FLIGHT = 256
_SIDES = {"train": "training", "val": "validation", **dict.fromkeys(("iid", "ood", "test"), "a test set")}


def describe(image: Image.Image) -> FrameInfo:
    hasher = hashlib.sha256(f"{image.width}x{image.height}".encode())
    hasher.update(image.tobytes())
    return FrameInfo(image.width, image.height, hasher.hexdigest()[:32], signature(image))


def check_pairs(pairs: Pairs, *, need_actions: bool = True, probe: Probe | None = None) -> CheckReport:
    """List the problems of `pairs`. Without `need_actions`, only what would stop a prediction is one."""
    report = check_pictures(pairs.name, pairs.table, list(zip(pairs.before, pairs.after, strict=True)), probe)
    report.errors.extend(_box_errors(pairs, report.infos))
    if need_actions:
        masks = [(row, m) for row, both in zip(pairs.table.index, pairs.masks or (), strict=False) for m in both or ()]
        report.errors.extend(_probe_all(masks, lambda mask: FrameInfo(*read_stored(mask).size, ""), "Reading masks")[1])
        check_training(report, ("action", "object"), pairs.kind in ("procthor", "epic"), pairs.boxes)
    return report


def check_pictures(name: str, table: pd.DataFrame, frames: Rows, probe: Probe | None) -> CheckReport:
    """`frames` has those of each row. `probe` is called once for each distinct one, from several threads."""
    used = [(row, frame) for row, own in zip(table.index.tolist(), frames, strict=True) for frame in own]
    infos, errors = _probe_all(used, probe, "Reading images")
    if errors and not infos and all(error.kind == "missing-file" for error in errors):
        advice = "None of the files was found. If their paths start from another folder, name it with --root."
        errors.insert(0, Problem("no-files", advice))
    return CheckReport(name, errors, [], table, frames, infos)


def _probe_all(
    used: list[tuple[int, Frame]], probe: Probe | None, what: str
) -> tuple[dict[Frame, FrameInfo], list[Problem]]:
    def attempt(frame: Frame) -> FrameInfo | tuple[str, str]:
        try:
            return probe(frame) if probe else describe(read_frame(frame))
        except FrameError as error:
            return error.kind, str(error)  # the error itself would keep the file's bytes alive

    problems = []
    if blank := sorted({row for row, frame in used if not frame.label}):
        problems.append(Problem("empty-path", "A path is empty. Fill it in, or remove the row.", tuple(blank)))
    named = [(row, frame) for row, frame in used if frame.label]
    rows = rows_by((frame for _, frame in named), (row for row, _ in named))
    frames, infos = list(rows), {}
    with ThreadPoolExecutor(min(4, joblib.cpu_count())) as pool, progress(None, what, total=len(frames)) as bar:
        for start in range(0, len(frames), _FRAMES_IN_FLIGHT):
            batch = frames[start : start + _FRAMES_IN_FLIGHT]
            for frame, result in zip(batch, pool.map(attempt, batch), strict=True):
                if isinstance(result, tuple):
                    problems.append(Problem(*result, tuple(dict.fromkeys(rows[frame]))))
                else:
                    infos[frame] = result
                bar.update()
    return infos, problems


def _box_errors(pairs: Pairs, infos: dict[Frame, FrameInfo]) -> list[Problem]:
    faults = dict(pairs.box_faults)
    for row, frame, box in zip(pairs.table.index, pairs.before, pairs.boxes or (), strict=False):
        if box is not None and frame in infos:
            try:
                box_region(box, infos[frame].width, infos[frame].height)
            except CdelibError as error:
                faults[row] = str(error)
    return [Problem("bad-box", message, (int(row),)) for row, message in sorted(faults.items())]


def check_training(
    report: CheckReport, columns: tuple[str, str], official: bool, boxes: Sequence[Box | None] | None = None
) -> None:
    """Add what matters only to training. `columns` name the two labels. An `official` table stands as published."""
    report.originals.update(find_originals(report.infos.values()))
    found = [*label_problems(report.table, columns, any(frame.in_video for frame in report.infos))]
    found += _repeats(report, columns[0], boxes, Remark if official else Problem)
    found += _leaks(report, columns) if not official and labels_in(report.table, "split") else ()
    for problem in found:
        (report.warnings if isinstance(problem, Remark) else report.errors).append(problem)


def _repeats(
    report: CheckReport, column: str, boxes: Sequence[Box | None] | None, conflict: type[Problem]
) -> Iterator[Problem]:
    rows, shown = report.table.index.tolist(), 2 if column == "action" else 1  # an image's twin does not count
    labels = dict(zip(rows, report.column(column), strict=True))
    pixels = [tuple(report.infos[f].pixels for f in own[:shown] if f in report.infos) for own in report.frames]
    if still := tuple(row for row, own in zip(rows, pixels, strict=True) if len(set(own)) < len(own)):
        message = "The before and after images are identical, so they show no action. Check their paths."
        yield Remark("identical-frames", message, still)
    # The same pictures with another box show another object, which is no repeat.
    for (own, _), same in rows_by(zip(pixels, boxes or [None] * len(rows), strict=True), rows).items():
        if len(same) > 1 and len(own) == shown:
            if len(names := sorted({repr(labels[row]) for row in same if labels[row]})) > 1:
                message = f"These rows show the same, but are labelled {' and '.join(names)}. Keep the right row."
                yield conflict("conflicting-duplicates", message, same)
            else:
                yield Remark("duplicates", "These rows are duplicates, so they count twice. Keep one.", same)


def _leaks(report: CheckReport, columns: tuple[str, str]) -> Iterator[Problem]:
    """The links that the table's own split column cuts."""
    labels, objects, groups, splits = map(report.column, (*columns, "group", "split"))
    rows, links = report.table.index.tolist(), index_rows(report, labels, objects).binding().links
    sides: dict[int, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for (at, column), link in np.ndenumerate(links):
        if link >= 0 and labels[at] and splits[at] in _SIDES:
            sides[link][_SIDES[splits[at]]].append((at, column))
    for uses in (uses for uses in sides.values() if len(uses) > 1):
        places = []
        for side, ((at, column), *_) in uses.items():
            kind, frame = LINKS[column], report.frames[at][0 if column % 2 else -1]
            name = {"group": repr(groups[at]), "video": frame.path.name, "image": frame.label}[kind]
            places.append(f"{name} is in {side} (row {rows[at]})")
        remedy = f"Keep each {kind}{' and its copies' * (kind == 'image')} on one side, or remove the split column."
        theirs = tuple(sorted({rows[at] for found in uses.values() for at, _ in found}))
        yield Problem(f"{kind}-leak", f"The {kind} {', and '.join(places)}. {remedy}", theirs)
