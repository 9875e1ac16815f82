"""From a video to a table of actions in time."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from cdelib._util import CdelibError
from cdelib.data import duration

NO_CHANGE, UNKNOWN = "no change", "unknown action"
_MOST_WINDOWS = 20_000


def windows(video: str | os.PathLike[str], every: float) -> pd.DataFrame:
    """A pair table whose rows follow each other through the video."""
    path = Path(video).expanduser().absolute()
    if not path.is_file():
        raise CdelibError(f"There is no video {video}. Check the path.")
    length = duration(path, str(video))
    if not length / _MOST_WINDOWS <= every < float("inf") or every <= 0:
        raise CdelibError(f"every must be a number of seconds, at least {max(length / _MOST_WINDOWS, 0.001):.3g} here.")
    times = np.append(np.arange(max(1, round(length / every))) * every, length)
    written = [f"{time:.3f}" for time in times]
    return pd.DataFrame({"video": str(path), "start_time": written[:-1], "stop_time": written[1:]})


def timeline(steps: pd.DataFrame, answer: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """Quiet windows are dropped, and neighbours with one answer are joined."""
    rows = answer(steps).astype({"start_time": float, "stop_time": float})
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
    return joined.dropna(subset="action").round(4).reset_index(drop=True)
