"""A pair drawn again with one factor of its scene changed alike in both frames, and all else as it was."""

import copy
from dataclasses import replace
from random import Random

import numpy as np

from cdelib.world._camera import shaken
from cdelib.world._frame import Frame, Moment
from cdelib.world._room import random_light, random_room
from cdelib.world._settings import Settings
from cdelib.world._story import story


def _light(moment: Moment, rng: Random) -> Moment:
    return replace(moment, light=random_light(moment.layout.room, rng))


def _surfaces(moment: Moment, rng: Random) -> Moment:
    layout, other = copy.copy(moment.layout), random_room(moment.layout.room.kind, rng)
    layout.room = replace(layout.room, walls=other.walls, floor=other.floor)
    return replace(moment, layout=layout)


def _viewpoint(moment: Moment, rng: Random) -> Moment:
    cameras = (shaken(moment.camera, 0.5, rng) for _ in range(20))
    return replace(moment, camera=next((one for one in cameras if one.is_inside(moment.layout.room)), moment.camera))


FACTORS = {"light": _light, "walls and floor": _surfaces, "viewpoint": _viewpoint}


def twins(settings: Settings, number: int, step: int) -> np.ndarray:
    """Bytes, [1 + factors, 2, size, size, 3]: the pair itself, and then its twin for each of `FACTORS`."""
    original = story(settings, number)[step]
    pairs = [[original.before, original.after]]
    for name, changed in FACTORS.items():
        before, after = (changed(frame.moment, Random(f"{name} {number}")) for frame in pairs[0])
        first = Frame(before, original.before)
        pairs.append([first, Frame(after, first)])
    return np.array([[frame.picture(settings.size).colours for frame in pair] for pair in pairs])
