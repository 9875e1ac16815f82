"""From a video to a table of actions in time."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdelib._util import CdelibError, counted
from cdelib.data import NO_CHANGE, box_region, duration, load_pairs, parse_box, read_frame, view

UNKNOWN, UNSURE = "unknown action", "unsure"
_SURE = 0.5  # the least confidence without that doubt
_LONGEST_ACTION = 3  # in windows
_MOST_WINDOWS = 20_000


def windows(video: str | os.PathLike[str], every: float, box: Any = None) -> pd.DataFrame:
    """A pair table whose rows follow each other through the video."""
    path = Path(video).expanduser().absolute()
    if not path.is_file():
        raise CdelibError(f"There is no video {video}. Check the path.")
    length = duration(path, str(video))
    if not length / _MOST_WINDOWS <= every < float("inf") or every <= 0:
        raise CdelibError(f"every must be a number of seconds, at least {max(length / _MOST_WINDOWS, 0.001):.3g} here.")
    times = np.append(np.arange(max(1, round(length / every))) * every, length)
    written = [f"{time:.3f}" for time in times]
    table = pd.DataFrame({"video": str(path), "start_time": written[:-1], "stop_time": written[1:]})
    return table if box is None else table.assign(box=",".join(map(str, parse_box(box))))


def timeline(
    steps: pd.DataFrame, answer: Callable[[pd.DataFrame], pd.DataFrame], *, rejoin: bool = True
) -> pd.DataFrame:
    """Quiet windows are dropped, and neighbours with one answer are joined. `attrs` has `summary` and `windows`."""
    seen = rows = answer(steps)
    if rejoin:
        rows = _with_whole_actions(steps, rows, answer)
    rows = rows.astype({"start_time": float, "stop_time": float})
    action = rows["predicted"].where(rows["doubt"] != NO_CHANGE)  # missing where quiet: any text may be an action
    joined = (
        rows.assign(action=action)
        .groupby((action != action.shift()).cumsum())
        .agg(
            start=("start_time", "min"),
            stop=("stop_time", "max"),
            action=("action", "first"),
            confidence=("confidence", "mean"),
            doubt=("doubt", lambda doubts: UNKNOWN if (doubts == UNKNOWN).all() else ""),
        )
    )
    found = joined.dropna(subset="action").round(4).reset_index(drop=True)
    found.loc[(found["confidence"] < _SURE) & (found["doubt"] == ""), "doubt"] = UNSURE
    found.attrs["summary"] = _summary(steps, seen, found, answer)
    found.attrs["windows"] = [*map(float, steps["start_time"]), float(steps["stop_time"].iloc[-1])]
    return found


def _with_whole_actions(
    steps: pd.DataFrame, rows: pd.DataFrame, answer: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """An action seldom fits a window, so a short stretch of change with a doubtful part is asked again as a whole."""
    moving = rows["doubt"] != NO_CHANGE
    stretches = [
        part
        for _, part in rows[moving].groupby((~moving).cumsum())
        if 1 < len(part) <= _LONGEST_ACTION and ((part["confidence"] < _SURE) | (part["doubt"] == UNKNOWN)).any()
    ]
    if not stretches:
        return rows
    spans = steps.loc[[part.index[0] for part in stretches]]
    wholes, rows = answer(spans.assign(stop_time=[part["stop_time"].iloc[-1] for part in stretches])), rows.copy()
    for part, (_, whole) in zip(stretches, wholes.iterrows(), strict=True):
        sure = part[(part["confidence"] >= _SURE) & (part["doubt"] == "")]
        if sure["predicted"].nunique() < 2:  # else these are several actions
            for column in ("predicted", "confidence", "doubt"):
                rows.loc[part.index, column] = whole[column]
    return rows


def _summary(
    steps: pd.DataFrame, seen: pd.DataFrame, found: pd.DataFrame, answer: Callable[[pd.DataFrame], pd.DataFrame]
) -> str:
    windows, quiet = counted(len(seen), "window"), int((seen["doubt"] == NO_CHANGE).sum())
    if quiet == len(seen):
        ends = answer(steps.iloc[:1].assign(stop_time=steps["stop_time"].iloc[-1]))["doubt"].iloc[0]
        advice = " The first and the last frame do differ, so try a longer --every." * (ends != NO_CHANGE)
        return f"{windows}, all no change.{advice}"
    doubted = int((found["doubt"] != "").sum())
    advice = " Try an --every as long as an action, or a --box around the object." * (2 * doubted > len(found))
    return f"{windows}, {quiet:,} of them no change: {counted(len(found), 'action')}, {doubted:,} with a doubt.{advice}"


def some_frames(steps: pd.DataFrame, count: int = 7) -> dict[float, np.ndarray]:
    """Small pictures from all along the video, by their times."""
    pairs = load_pairs(steps)
    frames, found = [*pairs._before, pairs._after[-1]], {}
    for at in np.unique(np.linspace(0, len(frames) - 1, count).round().astype(int)):
        image = read_frame(frames[at])
        region = box_region(pairs._boxes[0], *image.size) if pairs._boxes and pairs._boxes[0] else (0, 0, 1, 1)
        shape = np.clip(image.width * (region[2] - region[0]) / (image.height * (region[3] - region[1])), 0.5, 2)
        found[frames[at].seconds or 0.0] = view(image, (128, round(128 * shape)), region)
    return found
