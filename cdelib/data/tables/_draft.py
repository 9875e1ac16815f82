"""Drafting a pair table from a folder of photos or videos."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd
from PIL import Image

from cdelib._util import CdelibError, Output, counted, listed, printable, progress
from cdelib.data._load import existing_folder, load_pairs
from cdelib.data.media._contact_sheet import THUMBNAIL, is_sheet, sheet_png
from cdelib.data.media._frame_error import FrameError
from cdelib.data.media._frames import Frame, read_frame
from cdelib.data.tables._draft_labels import guess_labels
from cdelib.data.tables._draft_matching import Match, match_photos, natural_order, words
from cdelib.data.tables._paths import names_in
from cdelib.data.tables._table_writing import TABLE_FORMATS, table_bytes

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff"),
    *(".bmp", ".gif", ".jp2", ".ppm", ".pgm", ".tga"),
}
VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".wmv"}
PAIRS_ON_SHEET = 48
_SHEET_ENDING = "-sheet.png"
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

    def text(self) -> str:
        lines = []
        if self.unmatched:  # first, so that a long list does not push the summary off the screen
            lines += [f"Could not match {counted(len(self.unmatched), 'file')}:"]
            lines += [printable(f"  {path}: {why}") for path, why in self.unmatched.items()] + [""]
        lines.append(f"Wrote {counted(self.pairs, 'pair')} to {self.table}")
        lines += [f"  {count:,} matched by {rule}" for rule, count in self.rules.items()]
        if named := [f"{action} ({count:,})" for action, count in self.actions.items() if action]:
            lines.append(f"Actions, guessed from the paths: {listed(named, 30)}")
        if blank := self.actions.get(""):
            lines.append(f"The action of {counted(blank, 'pair')} is empty. Fill it in before training.")
        look = f"Look at {self.sheet}, correct" if self.sheet else "Correct"
        lines.append(f"{look} the table, and then run `cdelib check` on it.")
        return "\n".join(lines)


def draft_pairs(
    folder: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, overwrite: bool = False
) -> Draft:
    """Write a pair table for the photos and videos below `folder`, and a contact sheet beside it."""
    place = existing_folder(folder, "folder of photos")
    target = place / "pairs.csv" if out is None else Path(out).expanduser()
    output = Output(target / "pairs.csv" if target.is_dir() else out or target, "pairs", overwrite=overwrite)
    file_format = output.format({suffix: name for suffix, name in TABLE_FORMATS.items() if name != "json"})
    # What goes down a pipe has no folder, so its paths start from the current one, and it gets no sheet.
    target = Path("-").absolute() if output.is_stream else output.path.absolute()
    sheet = (
        None
        if output.is_stream
        else Output(target.with_name(target.stem + _SHEET_ENDING), "pairs", overwrite=overwrite)
    )
    matches, unmatched = _match_files(files_below(place, PHOTO_SUFFIXES | VIDEO_SUFFIXES))
    if not matches:
        found = f"Could not match {listed([str(path) for path in unmatched], 5)}." if unmatched else ""
        raise CdelibError(" ".join(filter(None, [f"Found no pairs of photos in {place}.", found, _PATTERNS])))
    table = _tabulate(matches, place, target)
    if sheet:
        sheet.check(b"", is_sheet)
    output.write(table_bytes(table, file_format))
    if sheet:
        sheet.write(_draw(target), is_sheet)
    actions, rules = Counter(sorted(table["action"])), Counter(match.rule for match in matches)
    shown = {str(path).encode(errors="replace").decode(): why for path, why in unmatched.items()}
    saved, drawn = (target, sheet.path) if sheet else (output.path, None)
    return Draft(saved, drawn, len(table), dict(actions), dict(rules), shown)


def files_below(root: Path, suffixes: set[str]) -> list[PurePosixPath]:
    return [path for path in _files_below(root, PurePosixPath(), frozenset()) if path.suffix.lower() in suffixes]


def _files_below(root: Path, relative: PurePosixPath, above: frozenset[Path]) -> Iterator[PurePosixPath]:
    real = (root / relative).resolve()
    for name in () if real in above else names_in(real, needed=True):  # a link to a folder above would never end
        if name.startswith(".") or name in ("__MACOSX", "@eaDir", "lost+found") or name.endswith(_SHEET_ENDING):
            continue
        if (real / name).is_dir():
            yield from _files_below(root, relative / name, above | {real})
        else:
            yield relative / name


def _match_files(files: list[PurePosixPath]) -> tuple[list[Match], dict[PurePosixPath, str]]:
    """A video is a pair in itself: its Match has the same path twice."""
    stills = {path.with_suffix("") for path in files if path.suffix.lower() in PHOTO_SUFFIXES}
    photos, videos, unmatched = [], [], {}
    for path in files:
        if str(path).encode(errors="replace").decode() != str(path):
            unmatched[path] = "its name is not valid UTF-8"
        elif any(words(part)[-1:] in (("mask",), ("masks",)) for part in (path.parent.name, path.stem)):
            unmatched[path] = "it looks like a mask; add it in a column before_mask or after_mask"
        elif path.suffix.lower() in PHOTO_SUFFIXES:
            photos.append(path)
        elif path.with_suffix("") in stills:
            unmatched[path] = "it is the moving part of a photo with the same name"
        else:
            videos.append(Match(path, path, path.parent.parts, words(path.stem), "a video's two ends"))
    matches, left = match_photos(photos)
    unmatched = dict(sorted((unmatched | left).items(), key=lambda item: natural_order(item[0])))
    return sorted(matches + videos, key=lambda match: natural_order(match.before)), unmatched


def _tabulate(matches: list[Match], folder: Path, target: Path) -> pd.DataFrame:
    try:
        prefix = Path(os.path.relpath(folder.resolve(), target.parent.resolve()))
    except ValueError:  # on another Windows drive
        prefix = folder
    rows = []
    for match, labels in zip(matches, guess_labels([(m.folders, m.name) for m in matches]), strict=True):
        before, after = ((prefix / path).as_posix() for path in match[:2])
        rows.append({**({"video": before} if before == after else {"before": before, "after": after}), **labels})
    used = {"action"}.union(*rows)
    columns = [name for name in ("before", "after", "video", "action", "object", "split") if name in used]
    return pd.DataFrame([[row.get(name, "") for name in columns] for row in rows], columns=columns, dtype=object)


def _draw(table: Path) -> bytes:
    """Draw from the table as it reads back, so that the sheet shows what training would get."""
    pairs = load_pairs(table)
    count = min(len(pairs), PAIRS_ON_SHEET)
    pairs = pairs._take(at * len(pairs) // count for at in range(count))
    items = []
    for at in progress(range(count), "Drawing the sheet"):
        row = pairs.table.iloc[at]
        before, after = _thumbnail(pairs._before[at]), _thumbnail(pairs._after[at])
        title = f"row {row.name}: {row['action'] or '?'} {row.get('object', '')}".strip()
        grey = Image.new("RGB", (THUMBNAIL, THUMBNAIL), "lightgrey")
        fault = "" if before and after else " (cannot be read)"
        items.append((before or grey, after or grey, [title + fault, pairs._before[at].label]))
    return sheet_png(items)


def _thumbnail(frame: Frame) -> Image.Image | None:
    try:
        image = read_frame(frame)
    except FrameError:
        return None
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    return image
