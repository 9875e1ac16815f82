"""Causal Triplet's ProcTHOR pairs, from the folder that its download unpacks to."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cdelib.data.media.frames import Frame
from cdelib.data.media.views import Box, parse_box
from cdelib.data.pairs import Pairs
from cdelib.data.tables.other_columns import CORNERS
from cdelib.data.tables.paths import names_in
from cdelib.data.tables.reading import column_key, read_rows
from cdelib.messages import CdelibError, CdelibWarning, counted, listed, progress, say

EXPECTED = (
    "A Causal Triplet folder holds houses such as proc_00012/, each with annotations.csv, color/ and mask/. "
    "Download them from https://zenodo.org/records/7813658 and unpack them."
)
_ANNOTATIONS = "annotations.csv"
_FIELDS = ("scene", "idx", "figure", "noun", "verb", *CORNERS)
_HOUSE = re.compile(r"proc_\d+")


class _Figure(NamedTuple):
    noun: str
    verb: str
    box: Box | None


class _Pair(NamedTuple):
    house: str
    first: str
    second: str
    figure: _Figure
    first_box: Box | None
    masked: bool


def find_houses(folder: Path) -> list[Path]:
    """The houses in a folder, or up to two levels below it, where unpacking an archive leaves them."""
    if _HOUSE.fullmatch(folder.name):
        return [folder]
    for pattern in ("proc_*", "*/proc_*", "*/*/proc_*"):
        houses = [path for path in folder.glob(pattern) if _HOUSE.fullmatch(path.name) and path.is_dir()]
        if houses := [path for path in houses if "__MACOSX" not in path.parts]:
            return sorted(houses, key=lambda path: (path.name, path))
    return []


def load_procthor(folder: Path, houses: list[Path], scene: str | None) -> Pairs:
    scene = "single" if scene is None else scene
    if scene not in ("single", "multi"):
        raise CdelibError(f"Causal Triplet has the scenes 'single' and 'multi', not {scene!r}. Choose one.")
    places = {house.name: house for house in houses}
    if twice := next((house for house in houses if places[house.name] != house), None):
        raise CdelibError(f"{twice} and {places[twice.name]} are the same house. Point at one of the copies.")
    found = _complete_pairs(folder, houses)
    prefixes = {name: place.relative_to(folder) for name, place in places.items()}

    def frame(pair: _Pair, kind: str, name: str) -> Frame:
        relative = prefixes[pair.house] / kind / name
        return Frame(folder / relative, relative.as_posix())

    before = [frame(pair, "color", pair.first) for pair in found]
    after = [frame(pair, "color", pair.second) for pair in found]
    masks = [
        (frame(pair, "mask", pair.first), frame(pair, "mask", pair.second)) if pair.masked else None for pair in found
    ]
    boxes = [_around(pair.first_box, pair.figure.box) for pair in found]
    if scene == "single" and (lone := sum(not (pair.first_box and pair.figure.box) for pair in found)):
        say(f"{counted(lone, 'pair')} of {len(found):,} lack a frame's box, so the crop may be off.")
    columns = {
        "before": [frame.label for frame in before],
        "after": [frame.label for frame in after],
        "action": [pair.figure.verb for pair in found],
        "object": [pair.figure.noun for pair in found],
        "group": [pair.house for pair in found],
        **{name: [f"{box[at]:g}" if box else "" for box in boxes] for at, name in enumerate(CORNERS)},
    }
    return Pairs(
        pd.DataFrame(columns, index=range(1, len(found) + 1), dtype=object),
        f"procthor-{scene}",
        before,
        after,
        boxes=boxes,
        after_boxes=[pair.figure.box for pair in found],
        masks=masks if any(masks) else None,
        kind="procthor",
        whole_scene=scene == "multi",
        crop=scene == "single",
    )


def _complete_pairs(folder: Path, houses: list[Path]) -> list[_Pair]:
    """The annotated pairs whose two frames are on disk."""
    shared: dict[Path, dict[str, dict[str, _Figure]]] = {}
    found, incomplete, unannotated = [], [], []
    for house in progress(houses, "Reading houses"):
        colors, masks = set(names_in(house / "color")), set(names_in(house / "mask"))
        figures = _figures_of(house, shared)
        if not figures and colors and not (house / _ANNOTATIONS).is_file():
            unannotated.append(house.name)
        for second, figure in sorted(figures.items()):
            if "second" in second and figure.verb != "cook":  # the benchmark leaves cook out
                first = second.partition("second")[0] + "first.png"
                if {first, second} <= colors:
                    first_box = figures[first].box if first in figures else None
                    found.append(_Pair(house.name, first, second, figure, first_box, {first, second} <= masks))
                else:
                    incomplete.append(house.name)
    gaps = []
    if incomplete:
        where = listed(list(dict.fromkeys(incomplete)), 5)
        gaps.append(f"Skipped {counted(len(incomplete), 'pair')} whose frames are missing, in {where}.")
    if unannotated:
        gaps.append(f"Skipped {listed(unannotated, 5)} for lack of {_ANNOTATIONS}.")
    if not found:
        raise CdelibError(" ".join([f"{folder} holds no complete pair.", *gaps, EXPECTED]))
    if gaps:
        warnings.warn(" ".join([f"{folder} is incomplete.", *gaps, EXPECTED]), CdelibWarning, stacklevel=2)
    return found


def _figures_of(house: Path, shared: dict[Path, dict[str, dict[str, _Figure]]]) -> dict[str, _Figure]:
    """By file name: from the house's own annotations, or else from those of all houses."""
    own, common = house / _ANNOTATIONS, house.parent / _ANNOTATIONS
    if own.is_file() and own.stat().st_size:  # a house in which nothing happened has an empty file
        return {name: figure for _, name, figure in _read_annotations(own)}
    if common not in shared:
        shared[common] = defaultdict(dict)
        for scene, name, figure in _read_annotations(common) if common.is_file() else ():
            shared[common][scene][name] = figure
    return shared[common][house.name]


def _read_annotations(path: Path) -> Iterator[tuple[str, str, _Figure]]:
    places = list(range(len(_FIELDS)))
    for number, row in enumerate(read_rows(path), 1):
        cells = [cell.strip() for cell in row]
        if not any(cells):
            continue
        if "figure" in map(str.lower, cells):
            names = [column_key(cell).removesuffix("class") for cell in cells]
            if missing := [name for name in _FIELDS if name not in names]:
                raise CdelibError(f"{path} lacks the columns {listed(missing)}. {EXPECTED}")
            places = [names.index(name) for name in _FIELDS]
            continue
        if len(cells) <= max(places):
            raise CdelibError(
                f"{path}, row {number} has {counted(len(cells), 'cell')} instead of {', '.join(_FIELDS)}. "
                f"The file may be truncated. {EXPECTED}"
            )
        scene, _, name, noun, verb, *corners = (cells[place] for place in places)
        yield scene, name.removesuffix(".png") + ".png", _Figure(noun, verb, _box(corners))


def _box(corners: list[str]) -> Box | None:
    try:
        return parse_box(corners)
    except CdelibError:
        return None  # the object is out of sight in this frame


def _around(*boxes: Box | None) -> Box | None:
    """The box around both frames' boxes. The after box alone would tell the outcome by its framing."""
    known = [box for box in boxes if box]
    if not known:
        return None
    xmins, ymins, xmaxs, ymaxs = zip(*known, strict=True)
    return (min(xmins), min(ymins), max(xmaxs), max(ymaxs))
