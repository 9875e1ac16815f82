"""Finding, before any training, all that is wrong with a set of pairs."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import joblib
from PIL import Image

from cdelib.data.check_labels import label_errors, label_warnings, rows_by
from cdelib.data.media.decoding import HDR, WARNING
from cdelib.data.media.faults import FrameError
from cdelib.data.media.frames import Frame, read_frame
from cdelib.data.media.views import box_region
from cdelib.data.near_copies import find_near_copies, near_copy_problems, signature
from cdelib.data.pairs import Pairs
from cdelib.data.problems import CheckReport, FrameInfo, Problem
from cdelib.messages import CdelibError, counted, progress

Probe = Callable[[Frame], FrameInfo]
_FRAMES_IN_FLIGHT = 256


def describe(image: Image.Image) -> FrameInfo:
    hasher = hashlib.sha256(f"{image.width}x{image.height}".encode())
    hasher.update(image.tobytes())
    return FrameInfo(image.width, image.height, hasher.hexdigest()[:32], image.info.get(WARNING, ""), signature(image))


def check_pairs(pairs: Pairs, *, need_actions: bool = True, probe: Probe | None = None) -> CheckReport:
    """List the problems of `pairs` with their rows.

    `probe` is called once for each distinct before or after frame, from several threads. Without
    `need_actions`, only what would stop a prediction is a problem.
    """
    rows = [int(row) for row in pairs.table.index]
    used = [(row, frame) for row, *both in zip(rows, pairs.before, pairs.after, strict=True) for frame in both]
    infos, errors = probe_all(used, probe or decode_frame, "Reading images")
    errors = with_root_advice(infos, errors)
    errors += _box_errors(pairs, infos)
    warnings = [*picture_warnings(used, infos), *_percent_boxes(pairs, infos)]
    copies = find_near_copies(used, infos) if need_actions else []
    if need_actions:
        masks = [(row, mask) for row, both in zip(rows, pairs.masks or (), strict=False) for mask in both or ()]
        errors += probe_all(masks, decode_frame, "Reading masks")[1]
        errors += [*label_errors(pairs), *_leaks(pairs, infos)]
        warnings += [
            *_repeats(pairs, infos),
            *near_copy_problems(copies, pairs.labels("group")),
            *label_warnings(pairs),
        ]
    actions, objects, groups = (_counts(pairs, column) for column in ("action", "object", "group"))
    return CheckReport(
        pairs.name, len(pairs), actions, objects, len(groups), errors, warnings, infos, near_copies=copies
    )


def picture_warnings(used: list[tuple[int, Frame]], infos: dict[Frame, FrameInfo]) -> Iterator[Problem]:
    alike = defaultdict(list)
    for row, frame in used:
        if frame in infos and infos[frame].warning:
            alike[infos[frame].warning].append((row, frame))
    for warning, found in alike.items():
        rows, frames = (tuple(dict.fromkeys(column)) for column in zip(*found, strict=True))
        more = f" The same goes for {counted(len(frames) - 1, 'other picture')}." if frames[1:] else ""
        yield Problem("hdr" if warning == HDR else "scale", f"{frames[0].label} {warning}{more}", rows)


def with_root_advice(infos: dict[Frame, FrameInfo], errors: list[Problem]) -> list[Problem]:
    if infos or not errors or any(error.kind != "missing-file" for error in errors):
        return errors
    advice = "None of the files was found. If their paths start from another folder, name it with --root."
    return [Problem("no-files", advice), *errors]


def decode_frame(frame: Frame) -> FrameInfo:
    return describe(read_frame(frame))


def _counts(pairs: Pairs, column: str) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, pairs.labels(column) or ())).items()))


def probe_all(used: list[tuple[int, Frame]], probe: Probe, what: str) -> tuple[dict[Frame, FrameInfo], list[Problem]]:
    def attempt(frame: Frame) -> FrameInfo | tuple[str, str]:
        try:
            return probe(frame)
        except FrameError as error:
            return error.kind, str(error)  # the error itself would keep the file's bytes alive

    problems = []
    if blank := sorted({row for row, frame in used if not frame.label}):
        problems.append(Problem("empty-path", "A path is empty. Fill it in, or remove the row.", tuple(blank)))
    named = [(row, frame) for row, frame in used if frame.label]
    rows = rows_by((frame for _, frame in named), (row for row, _ in named))
    frames = list(rows)
    infos = {}
    with (
        ThreadPoolExecutor(min(4, joblib.cpu_count())) as pool,
        progress(None, what, total=len(frames)) as bar,
    ):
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


def _percent_boxes(pairs: Pairs, infos: dict[Frame, FrameInfo]) -> Iterator[Problem]:
    """Boxes in percent all fit into the first 100 pixels, which true ones in larger pictures seldom do."""
    boxed = zip(pairs.table.index, pairs.boxes or (), pairs.before, strict=False)
    found = [(int(row), box, infos[frame]) for row, box, frame in boxed if box and frame in infos]
    if not found or max(corner for _, box, _ in found for corner in box) > 100.5:
        return
    telling = len({box for _, box, _ in found}) >= 5 or any(corner % 1 for _, box, _ in found for corner in box)
    if max(max(info.width, info.height) for _, _, info in found) >= (150 if telling else 300):
        yield Problem(
            "percent-boxes",
            "No box reaches beyond 100, although the pictures do, so the boxes may be in percent. They were read as "
            "pixels. If they are percentages, convert them to pixels.",
            tuple(row for row, _, _ in found),
        )


def _leaks(pairs: Pairs, infos: dict[Frame, FrameInfo]) -> Iterator[Problem]:
    splits = pairs.labels("split")
    if splits is None:
        return
    trained: dict[str, dict[int, Frame]] = defaultdict(dict)
    tested: dict[str, dict[int, Frame]] = defaultdict(dict)
    for row, split, *frames in zip(pairs.table.index, splits, pairs.before, pairs.after, strict=True):
        for frame in frames:
            if frame in infos and split in ("train", "val", "iid", "ood", "test"):
                (trained if split == "train" else tested)[infos[frame].pixels][int(row)] = frame
    for pixels, held_out in tested.items():
        if pixels in trained:
            (train_row, original), (test_row, copy) = (next(iter(side.items())) for side in (trained[pixels], held_out))
            alias = "" if copy == original else f", as {copy.label}"
            yield Problem(
                "image-leak",
                f"{original.label} is in training (row {train_row}) and in a validation or test set "
                f"(row {test_row}{alias}). Keep each image on one side, or remove the split column.",
                tuple(sorted({*trained[pixels], *held_out})),
            )


def _repeats(pairs: Pairs, infos: dict[Frame, FrameInfo]) -> Iterator[Problem]:
    actions = pairs.labels("action") or [""] * len(pairs)
    # The same two pictures with another box show another object, which is no repeat.
    boxes = pairs.boxes if pairs.crop and pairs.boxes else [None] * len(pairs)
    identical = []
    copies = defaultdict(list)
    for row, before, after, box, action in zip(
        pairs.table.index, pairs.before, pairs.after, boxes, actions, strict=True
    ):
        if before in infos and after in infos:
            if infos[before].pixels == infos[after].pixels:
                identical.append(int(row))
            copies[infos[before].pixels, infos[after].pixels, box].append((int(row), action))
    if identical:
        message = "The before and after images are identical, so they show no action. Check their paths."
        yield Problem("identical-frames", message, tuple(identical))
    for same in copies.values():
        if len(same) > 1:
            rows, names = tuple(row for row, _ in same), sorted({action for _, action in same if action})
            if len(names) > 1:
                message = f"One pair of images is labelled {' and '.join(map(repr, names))}. Keep the right row."
                yield Problem("conflicting-duplicates", message, rows)
            else:
                yield Problem("duplicates", "These rows are duplicates: the same pair of images. Keep one.", rows)
