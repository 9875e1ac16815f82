"""Measuring cde-plus on several actions in a row, in newly rendered scenes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cdelib.data.load import load_pairs
from cdelib.files import cache_folder
from cdelib.world import render
from cdetools.plus.timeline import timeline, windows
from cdetools.runs.views import as_image
from cdetools.study.measured_run import MeasuredPairRun
from cdetools.study.uses import plus_of
from cdeworld.settings import VERSION

_SCENES = {"smoke": 2, "laptop": 42, "paper": 42}
_STEPS, _RATE = 3, 8


def steps(run: MeasuredPairRun) -> list[dict[str, Any]]:
    """Only for a run on the world. The scenes are from another seed, and show seen and unseen objects alike."""
    plus_of(run)
    if run.pairs.kind != "world":
        return []
    scene, count = run.pairs.name.removeprefix("world-"), _SCENES[run.plan.settings.profile]
    folder = cache_folder() / "worlds" / f"steps-{scene}-{count}-v{VERSION}"
    table = load_pairs(render(folder, scene=scene, pairs=_STEPS * count, steps=_STEPS, seed=1)).table
    loaded, rows = run.stored, []
    for number, (_, story) in enumerate(table.groupby("group", sort=False)):
        frames = [folder / name for name in (story["before"].iloc[0], *story["after"])]
        actions = story["action"].tolist()
        with tempfile.TemporaryDirectory() as scratch:
            write_video(video := Path(scratch) / "scene.mp4", _faded(frames, np.random.default_rng(number)), _RATE)
            found = [timeline(windows(video, 1.0), loaded.predict_pairs, rejoin=rejoin) for rejoin in (True, False)]
        figures = {
            "timeline exactly right": [one["action"].tolist() == actions for one in found],
            "timeline of the right length": [len(one) == len(actions) for one in found],
            "right without the unsure entries": [
                one.query("doubt != 'unsure'")["action"].tolist() == actions for one in found
            ],
        }
        rows += [{"figure": name, "cde-plus": float(a), "control": float(b)} for name, (a, b) in figures.items()]
        if story["object"].iloc[0] != story["object"].iloc[1]:  # on one object, the second action may undo the first
            guesses = (
                loaded.predict_two(frames[0], frames[2]),
                list(loaded.predict(frames[0], frames[2]).probabilities)[:2],
            )
            ours, control = (float(sorted(guess) == sorted(actions[:2])) for guess in guesses)
            rows.append({"figure": "both of two actions", "cde-plus": ours, "control": control})
    return rows


def _faded(states: Sequence[Path], rng: np.random.Generator) -> list[Image.Image]:
    """Each state rests for 2 to 3 seconds, and then fades into the next for 0.5 to 1.5. So no action fits a window."""
    images, frames = [as_image(state) for state in states], []
    for image, following in zip(images, [*images[1:], None], strict=True):
        frames += [image] * round(_RATE * rng.uniform(2, 3))
        shares = np.linspace(0, 1, 1 + round(_RATE * rng.uniform(0.5, 1.5)))[1:-1]
        frames += [Image.blend(image, following, share) for share in shares] if following else []
    return frames


def write_video(path: Path, frames: Sequence[Any], rate: int = 1) -> None:
    """From pictures or their paths, at `rate` frames a second."""
    import av

    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream("mpeg4", rate=rate, options={"qmin": "2", "qmax": "4"})
        stream.width, stream.height = as_image(frames[0]).size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(as_image(frame))))
        container.mux(stream.encode())
