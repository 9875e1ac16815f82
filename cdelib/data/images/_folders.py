"""Images in folders laid out environment/label/image, as PACS and DomainBed's other sets are."""

from pathlib import Path

import pandas as pd

from cdelib._util import CdelibError, counted, listed, say
from cdelib.data.public._epic import find_annotations
from cdelib.data.public._procthor import find_houses
from cdelib.data.tables._draft_matching import BY_ORDER, match_photos
from cdelib.data.tables._labels import SPLITS, split_label
from cdelib.data.tables._notes import add_note
from cdelib.data.tables._photos import PHOTO_SUFFIXES, files_below


def is_laid_out(folder: Path) -> bool:
    """Whether environments share their labels, in a folder whose names do not speak of before and after."""
    if find_annotations(folder) or find_houses(folder):
        return False
    photos = [path for path in files_below(folder, PHOTO_SUFFIXES) if len(path.parts) > 2]
    cells = {path.parts[:2] for path in photos}
    labels = {label for _, label in cells}
    if not 1 < len(labels) < len(cells) or "rgb_frames" in labels:  # EPIC-KITCHENS without its annotations
        return False
    paired = sum(2 for match in match_photos(photos)[0] if match.rule != BY_ORDER)
    return paired <= len(photos) / 2


def table_of_folders(folder: Path) -> pd.DataFrame | None:
    """A row for each image, in the order of their paths; None if no image lies two folders deep."""
    photos = files_below(folder, PHOTO_SUFFIXES)
    rows = [(str(path), path.parts[1], path.parts[0]) for path in photos if len(path.parts) > 2]
    if not rows:
        return None
    places = sorted({place for _, _, place in rows})
    if all(split_label(place) in SPLITS for place in places):
        raise CdelibError(
            f"The folders {listed(places)} in {folder} are parts of a split, not environments. Lay the images out "
            "as environment/label/image, or list them in a table with image, label, environment and split."
        )
    say(f"{folder.name} was read as environment/label/image. If it holds pairs, run `cdelib pairs` on it first.")
    table = pd.DataFrame(rows, columns=["image", "label", "environment"], index=range(1, len(rows) + 1), dtype=object)
    if strays := [str(path) for path in photos if len(path.parts) <= 2]:
        text = f"Left out {counted(len(strays), 'image')} of {folder} outside environment/label/: {listed(strays, 3)}."
        add_note(table, "stray-images", text)
    return table
