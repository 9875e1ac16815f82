"""Drafting a pair table from a folder of photos or videos."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import pandas as pd
from PIL import Image

from cdelib.data.load import existing_folder, load_pairs, table_in
from cdelib.data.media.faults import FrameError
from cdelib.data.media.frames import Frame, read_frame
from cdelib.data.pairs import Pairs
from cdelib.data.tables.labels import words_in
from cdelib.messages import CdelibError, counted, listed, printable, progress
from cdetools.labelling.guesses import guess_labels, levels_in, named_labels
from cdetools.labelling.update import updated
from cdetools.runs.photos import PHOTO_SUFFIXES, SHEET_ENDING, VIDEO_SUFFIXES, files_below, files_of, is_mask
from cdetools.shared.contact_sheet import THUMBNAIL, sheet_png
from cdetools.shared.outputs import Output
from cdetools.shared.photo_matching import Match, match_photos, natural_order
from cdetools.shared.tables import TABLE_FORMATS, table_bytes

PAIRS_ON_SHEET = 48
_PATTERNS = (
    "Name them like open/001_before.jpg and open/001_after.jpg, or put them in open/before/ and open/after/ "
    "under equal names."
)


@dataclass(frozen=True)
class Draft:
    table: Path
    sheet: Path | None
    pairs: int
    actions: dict[str, int]  # "" counts the pairs whose action could not be guessed
    rules: dict[str, int]
    unmatched: dict[str, str]  # path: why
    kept: int | None = None  # the rows that the table had, if it was added to

    def text(self) -> str:
        lines = []
        if self.unmatched:  # first, so that a long list does not push the summary off the screen
            lines += [f"Could not match {counted(len(self.unmatched), 'file')}:"]
            lines += [printable(f"  {path}: {why}") for path, why in self.unmatched.items()] + [""]
        kept = "" if self.kept is None else f", which keeps its {counted(self.kept, 'row')}"
        lines.append(f"{'Added' if kept else 'Wrote'} {counted(self.pairs, 'pair')} to {self.table}{kept}")
        lines += [f"  {count:,} matched by {rule}" for rule, count in self.rules.items()]
        if named := [f"{action} ({count:,})" for action, count in self.actions.items() if action]:
            lines.append(f"Actions, guessed from the paths: {listed(named, 30)}")
        if blank := self.actions.get(""):
            lines.append(f"The action of {counted(blank, 'pair')} is empty. Training uses only the rows that have one.")
        look = f"Look at {self.sheet}, correct" if self.sheet else "Correct"
        lines.append(f"{look} the table, and then run `cdelib check` on it.")
        return "\n".join(lines)


def table_for(folder: str | os.PathLike[str], out: str | os.PathLike[str] | None) -> Path | None:
    """The table that is already where a draft would go."""
    target = existing_folder(folder, "folder of photos") if out is None else Path(out).expanduser()
    return table_in(target) if target.is_dir() else target if target.is_file() and target.stat().st_size else None


def draft_pairs(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    levels: str | None = None,
) -> Draft:
    """Write a pair table for the photos and videos below `folder`, and a contact sheet beside it."""
    place = existing_folder(folder, "folder of photos")
    target = place / "pairs.csv" if out is None else Path(out).expanduser()
    output = Output(target / "pairs.csv" if target.is_dir() else out or target, "pairs", overwrite=overwrite)
    file_format = output.format({suffix: name for suffix, name in TABLE_FORMATS.items() if name != "json"})
    # What goes down a pipe has no folder, so its paths start from the current one, and it gets no sheet.
    target = Path("-").absolute() if output.is_stream else output.path.absolute()
    sheet = (
        None if output.is_stream else Output(target.with_name(target.stem + SHEET_ENDING), "pairs", overwrite=overwrite)
    )
    matches, unmatched = _match_files(files_below(place, PHOTO_SUFFIXES | VIDEO_SUFFIXES))
    if not matches:
        found = f"Could not match {listed([str(path) for path in unmatched], 5)}." if unmatched else ""
        raise CdelibError(" ".join(filter(None, [f"Found no pairs of photos in {place}.", found, _PATTERNS])))
    table = _tabulate(matches, place, target, levels)
    try:
        output.check(content := table_bytes(table, file_format))
    except CdelibError as error:
        raise CdelibError(f"{error} To keep its rows and add new photos, use --append.") from error
    if sheet:
        sheet.check(b"")
    output.write(content)
    if sheet:
        sheet.write(_draw(target))
    saved, drawn = (target, sheet.path) if sheet else (output.path, None)
    return _described(saved, drawn, table, matches, unmatched)


def append_pairs(
    folder: str | os.PathLike[str], path: Path, levels: str | None = None, encoding: str | None = None
) -> Draft:
    """Add a row for each pair of photos below `folder` that the table at `path` lacks. Nothing in it is changed."""
    place, old = existing_folder(folder, "folder of photos"), load_pairs(path, encoding=encoding)
    listed_files, files = files_of(old), files_below(place, PHOTO_SUFFIXES | VIDEO_SUFFIXES)
    known = {file for file in files if (place / file).resolve() in listed_files}
    # The listed photos are matched too, so that the new labels come from the same level of folders as theirs did.
    new, unmatched = _match_files([file for file in files if file not in known])
    earlier = _match_files([file for file in files if file in known])[0]
    table = _tabulate(new + earlier, place, path.absolute(), levels).iloc[: len(new)]
    if not levels:  # a column that the person removed, or never had, would be empty in all their rows
        table = table.drop(columns=[name for name in ("object", "split") if not old.labels(name)], errors="ignore")
        for name, at in _levels_of(old, place).items():
            table[name] = ["".join(match.before.parent.parts[at : at + 1]) for match in new]
    rows = [{str(name): cell for name, cell in row.items() if cell} for row in table.to_dict("records")]
    if rows:
        write_update(path, {}, rows, encoding)
    return replace(_described(path, None, table, new, unmatched), kept=len(old))


def _levels_of(pairs: Pairs, folder: Path) -> dict[str, int]:
    top, files = folder.resolve(), [frame.path.resolve() for frame in pairs.before]
    rows = zip(files, pairs.table.to_dict("records"), strict=True)
    return levels_in([(file.relative_to(top).parent.parts, row) for file, row in rows if file.is_relative_to(top)])


def write_update(
    path: Path, changed: Mapping[int, Mapping[str, str]], added: Sequence[Mapping[str, str]], encoding: str | None
) -> None:
    # Under another command's name, so that `pairs` never takes the result for a draft of its own and renews it.
    Output(path, "pairs --append", overwrite=True).write(updated(path, changed, added, encoding))


def _described(
    path: Path, sheet: Path | None, table: pd.DataFrame, matches: list[Match], unmatched: dict[PurePosixPath, str]
) -> Draft:
    actions, rules = Counter(sorted(table["action"])), Counter(match.rule for match in matches)
    shown = {str(file).encode(errors="replace").decode(): why for file, why in unmatched.items()}
    return Draft(path, sheet, len(table), dict(actions), dict(rules), shown)


def _match_files(files: list[PurePosixPath]) -> tuple[list[Match], dict[PurePosixPath, str]]:
    """A video is a pair in itself: its Match has the same path twice."""
    stills = {path.with_suffix("") for path in files if path.suffix.lower() in PHOTO_SUFFIXES}
    photos, videos, unmatched = [], [], {}
    for path in files:
        if str(path).encode(errors="replace").decode() != str(path):
            unmatched[path] = "its name is not valid UTF-8"
        elif is_mask(path):
            unmatched[path] = "it looks like a mask; add it in a column before_mask or after_mask"
        elif path.suffix.lower() in PHOTO_SUFFIXES:
            photos.append(path)
        elif path.with_suffix("") in stills:
            unmatched[path] = "it is the moving part of a photo with the same name"
        else:
            videos.append(Match(path, path, path.parent.parts, words_in(path.stem), "a video's two ends"))
    matches, left = match_photos(photos)
    unmatched = dict(sorted((unmatched | left).items(), key=lambda item: natural_order(item[0])))
    return sorted(matches + videos, key=lambda match: natural_order(match.before)), unmatched


def _tabulate(matches: list[Match], folder: Path, target: Path, levels: str | None) -> pd.DataFrame:
    try:
        prefix = Path(os.path.relpath(folder.resolve(), target.parent.resolve()))
    except ValueError:  # on another Windows drive
        prefix = folder
    if levels:  # the folders as they are written, also those that mark a side or hold one pair
        guesses = named_labels([(match.before.parent.parts, match.name) for match in matches], levels)
    else:
        guesses = guess_labels([(match.folders, match.name) for match in matches])
    rows = []
    for match, labels in zip(matches, guesses, strict=True):
        before, after = ((prefix / path).as_posix() for path in match[:2])
        rows.append({**({"video": before} if before == after else {"before": before, "after": after}), **labels})
    used = {"action"}.union(*rows)
    columns: list[str] = [
        name for name in ("before", "after", "video", "action", "object", "group", "split") if name in used
    ]
    columns += sorted(used - {*columns})
    return pd.DataFrame([[row.get(name, "") for name in columns] for row in rows], columns=columns, dtype=object)


def _draw(table: Path) -> bytes:
    """Draw from the table as it reads back, so that the sheet shows what training would get."""
    pairs = load_pairs(table)
    count = min(len(pairs), PAIRS_ON_SHEET)
    pairs = pairs.take(at * len(pairs) // count for at in range(count))
    items = []
    for at in progress(range(count), "Drawing the sheet"):
        row = pairs.table.iloc[at]
        before, after = _thumbnail(pairs.before[at]), _thumbnail(pairs.after[at])
        title = f"row {row.name}: {row['action'] or '?'} {row.get('object', '')}".strip()
        grey = Image.new("RGB", (THUMBNAIL, THUMBNAIL), "lightgrey")
        fault = "" if before and after else " (cannot be read)"
        items.append((before or grey, after or grey, [title + fault, pairs.before[at].label]))
    return sheet_png(items)


def _thumbnail(frame: Frame) -> Image.Image | None:
    try:
        image = read_frame(frame)
    except FrameError:
        return None
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    return image
