"""Measuring cde-plus on several actions in a row, in newly rendered scenes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cdelib._util import cache_folder
from cdelib.data import load_pairs
from cdelib.study._measured_run import MeasuredPairRun
from cdelib.study._uses import plus_of
from cdelib.world import VERSION, render

_SCENES = {"smoke": 2, "laptop": 42, "paper": 42}
_STEPS = 3


def steps(run: MeasuredPairRun) -> list[dict[str, Any]]:
    """Only for a run on the world. The scenes are from another seed, and show seen and unseen objects alike."""
    plus_of(run)
    if run.pairs._kind != "world":
        return []
    scene, count = run.pairs.name.removeprefix("world-"), _SCENES[run.plan.settings.profile]
    folder = cache_folder() / "worlds" / f"steps-{scene}-{count}-v{VERSION}"
    table = load_pairs(render(folder, scene=scene, pairs=_STEPS * count, steps=_STEPS, seed=1)).table
    loaded, rows = run.stored, []
    for _, story in table.groupby("group", sort=False):
        frames = [folder / name for name in (story["before"].iloc[0], *story["after"])]
        actions = story["action"].tolist()
        with tempfile.TemporaryDirectory() as scratch:
            write_video(video := Path(scratch) / "scene.mp4", [frame for frame in frames for _ in range(2)])
            listed = loaded.timeline(video)["action"].tolist()
        rows.append({"figure": "timeline exactly right", "cde-plus": float(listed == actions), "control": np.nan})
        rows.append(
            {
                "figure": "timeline of the right length",
                "cde-plus": float(len(listed) == len(actions)),
                "control": np.nan,
            }
        )
        if story["object"].iloc[0] != story["object"].iloc[1]:  # on one object, the second action may undo the first
            guesses = (
                loaded.predict_two(frames[0], frames[2]),
                list(loaded.predict(frames[0], frames[2]).probabilities)[:2],
            )
            ours, control = (float(sorted(guess) == sorted(actions[:2])) for guess in guesses)
            rows.append({"figure": "both of two actions", "cde-plus": ours, "control": control})
    return rows


def write_video(path: Path, frames: Sequence[Path]) -> None:
    """At one frame a second."""
    import av

    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream("mpeg4", rate=1, options={"qmin": "2", "qmax": "4"})
        with Image.open(frames[0]) as first:
            stream.width, stream.height = first.size
        for frame in frames:
            with Image.open(frame) as image:
                container.mux(stream.encode(av.VideoFrame.from_image(image.convert("RGB"))))
        container.mux(stream.encode())
