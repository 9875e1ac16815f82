"""EPIC-KITCHENS-100: a pair is the first and the last frame of an annotated segment."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cdelib.data.pairs import Pairs
from cdelib.data.public.epic_frames import FrameFinder
from cdelib.data.tables.paths import names_in
from cdelib.data.tables.reading import read_table
from cdelib.data.tables.video_times import parse_seconds
from cdelib.files import read_json, write_json
from cdelib.messages import CdelibError, CdelibWarning, counted, listed, progress, say

PAPER_MIN_SCORE = 0.45
GET_ANNOTATIONS = (
    "An EPIC-KITCHENS-100 folder holds EPIC_100_train.csv or EPIC_100_validation.csv, with "
    "EPIC_100_verb_classes.csv and EPIC_100_noun_classes.csv. Get them from "
    "https://github.com/epic-kitchens/epic-kitchens-100-annotations."
)
GET_FRAMES = (
    "Frames are expected as P01/rgb_frames/P01_11/frame_0000000001.jpg, P01/rgb_frames/P01_11.tar or "
    "P01/videos/P01_11.MP4. Get them with https://github.com/epic-kitchens/epic-kitchens-download-scripts, "
    "and if they are in another folder, name it with --root."
)
_SEGMENT_FILES = ("EPIC_100_train.csv", "EPIC_100_validation.csv")
_SEGMENT_COLUMNS = (
    *("narration_id", "video_id", "verb_class", "noun_class"),
    *("start_frame", "stop_frame", "start_timestamp", "stop_timestamp"),
)

SCORES_VERSION = 1  # raise it whenever the prompt or the score's definition changes


class _Segment(NamedTuple):
    name: str
    video: str
    verb: str
    noun: str
    numbers: list[int]
    seconds: list[float]


def find_annotations(folder: Path) -> Path | None:
    """The folder itself, or the clone of the annotations that lies in it."""
    for place in (folder, *(folder / name for name in names_in(folder))):
        if any(name.startswith("EPIC_100_") for name in names_in(place)):
            return place
    return None


def load_epic(folder: Path, root: Path | None, min_score: float | None) -> Pairs:
    if min_score is not None and not (isinstance(min_score, int | float) and 0 <= min_score < 1):
        raise CdelibError(f"min_score must be from 0 to below 1, not {min_score!r}. The paper uses 0.45.")
    pairs = unfiltered_epic(folder, root)
    if min_score is not None:
        return _filtered(pairs, folder, min_score)
    say(
        "These EPIC-KITCHENS pairs are unfiltered, unlike the paper's. To keep only those whose object shows "
        f"in both frames, run `cdelib score-epic` on the folder and set min_score to {PAPER_MIN_SCORE}."
    )
    return pairs


def unfiltered_epic(folder: Path, root: Path | None) -> Pairs:
    segments = sorted(_segments(folder), key=lambda segment: (segment.video, segment.numbers, segment.name))
    finder = FrameFinder(root or folder)
    found = []
    for segment in progress(segments, "Finding frames"):
        if frames := finder.find(segment.video, segment.numbers, segment.seconds):
            found.append((segment, frames[0], frames[1]))
    broken = [listed(list(finder.broken.values()), 3).replace("., ", ". ")] if finder.broken else []
    if not found:
        none = f"{root or folder} holds no frames for any of the {counted(len(segments), 'annotated segment')}."
        raise CdelibError(" ".join([none, *broken, GET_FRAMES]))
    if broken:
        warnings.warn(f"Some EPIC-KITCHENS downloads are broken. {broken[0]}", CdelibWarning, stacklevel=2)
    if skipped := len(segments) - len(found):
        absent = sum(segment.video not in finder.sources for segment in segments)
        say(
            f"Skipped {skipped:,} of {counted(len(segments), 'segment')} for lack of frames: {absent:,} in "
            f"videos that are not downloaded, {skipped - absent:,} in videos that are incomplete."
        )
    rows = [(b.label, a.label, s.verb, s.noun, s.video, s.name) for s, b, a in found]
    columns = ["before", "after", "action", "object", "group", "narration_id"]
    table = pd.DataFrame(rows, index=range(1, len(rows) + 1), columns=columns, dtype=object)
    before, after = [pair[1] for pair in found], [pair[2] for pair in found]
    return Pairs(table, "epic-unfiltered", before, after, kind="epic", whole_scene=True)


def _segments(folder: Path) -> Iterator[_Segment]:
    place = find_annotations(folder) or folder
    paths = [place / name for name in _SEGMENT_FILES if (place / name).is_file()]
    if not paths:
        raise CdelibError(f"{folder} has no annotated segments as CSV. {GET_ANNOTATIONS}")
    verbs, nouns = (_class_names(place / f"EPIC_100_{kind}_classes.csv") for kind in ("verb", "noun"))
    for path in paths:
        for row, name, video, verb, noun, *ends in _read(path, _SEGMENT_COLUMNS).itertuples():
            seconds = [moment for moment in map(parse_seconds, ends[2:]) if moment is not None]
            if verb not in verbs or noun not in nouns:
                fault = f"the verb class {verb!r} or the noun class {noun!r} is not in the class lists"
            elif len(seconds) < 2 or not all(number.isdecimal() for number in ends[:2]):
                fault = f"cannot read the frames and times {listed(ends)}"
            else:
                yield _Segment(name, video, verbs[verb], nouns[noun], [int(n) for n in ends[:2]], seconds)
                continue
            raise CdelibError(f"{path}, row {row}: {fault}. A file may be truncated. {GET_ANNOTATIONS}")


def _class_names(path: Path) -> dict[str, str]:
    table = _read(path, ("id", "key"))
    return dict(zip(table["id"], table["key"], strict=True))


def _read(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    if not path.is_file():
        raise CdelibError(f"{path} is missing. {GET_ANNOTATIONS}")
    try:
        table = read_table(path, known=columns)
    except CdelibError as error:
        raise CdelibError(f"{error} {GET_ANNOTATIONS}") from error
    if missing := [column for column in columns if column not in table]:
        raise CdelibError(f"{path} lacks the columns {listed(missing)}. {GET_ANNOTATIONS}")
    return table[list(columns)].map(str.strip)


def _filtered(pairs: Pairs, folder: Path, min_score: float) -> Pairs:
    stored = read_scores(folder)
    scores = stored.pairs if stored else {}
    names = pairs.table["narration_id"].tolist()
    total = counted(len(names), "pair")
    if unscored := sum(name not in scores for name in names):
        raise CdelibError(
            f"{scores_path(folder)} has no Grounding DINO score for {unscored:,} of {total}. "
            f"Run `cdelib score-epic {folder}`, with the same --root, or leave min_score out."
        )
    kept = [at for at, name in enumerate(names) if min(scores[name]) > min_score]
    if not kept:
        best = max(min(scores[name]) for name in names)
        raise CdelibError(f"No pair scores above {min_score:g}; the best has {best:.2f}. Lower min_score.")
    say(f"Kept {len(kept):,} of {total}, whose object scores above {min_score:g} in both frames.")
    return replace(pairs.take(kept), name="epic")


@dataclass
class Scores:
    model: str
    weights: str  # a digest, so that the scores of two models are never mixed
    pairs: dict[str, tuple[float, float]] = field(default_factory=dict)  # narration id: (before, after)


def scores_path(folder: Path) -> Path:
    return folder / "grounding-scores.json"


def read_scores(folder: Path) -> Scores | None:
    path = scores_path(folder)
    if not path.exists():
        return None
    stored = read_json(path)
    remedy = "Move it away and run `cdelib score-epic` again."
    try:
        if stored["version"] != SCORES_VERSION:
            raise CdelibError(
                f"{path} has scores of version {stored['version']}, and this cdelib reads version "
                f"{SCORES_VERSION}. {remedy}"
            )
        pairs = {name: (float(before), float(after)) for name, (before, after) in stored["scores"].items()}
        return Scores(stored["model"], stored["weights"], pairs)
    except CdelibError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise CdelibError(f"{path} is not a file of scores that cdelib wrote. {remedy}") from error


def write_scores(folder: Path, scores: Scores) -> None:
    content = {"version": SCORES_VERSION, "model": scores.model, "weights": scores.weights}
    write_json(scores_path(folder), {**content, "scores": scores.pairs})
