"""A built object as flat arrays, with its dirt, cracks or shards applied."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from random import Random

import numpy as np

from cdeworld.kinds import Kind, State
from cdeworld.materials import Material
from cdeworld.model import Glow, Model, Part, Top
from cdeworld.shapes import Solid, Vector, moved, rotation
from cdeworld.textures import VARIANTS, is_picture

# For a face that looks mostly along x, y or z: the axes that run across and down its texture.
_TEXTURE_AXES = np.array([[2, 1], [0, 2], [0, 1]])
_TEXTURE_SIGNS = np.array([[1, -1], [1, 1], [1, -1]])


@dataclass(frozen=True)
class Stains:
    colour: Vector
    variant: int
    tile: float
    offset: float


@dataclass(frozen=True)
class Appearance:
    """All that shading needs to know about one part."""

    material: Material
    uv_origin: tuple[float, float]
    uv_size: tuple[float, float]
    cracked: bool
    stains: Stains | None


@dataclass(frozen=True, eq=False)
class Mesh:
    solid: Solid
    uv: np.ndarray  # [triangle, corner, 2], in metres
    appearance_of: np.ndarray  # [triangle], an index into `appearances`
    appearances: Sequence[Appearance]
    glows: Sequence[Glow]
    colour: Vector = (0, 0, 0)  # of the part with the largest area

    @property
    def points(self) -> np.ndarray:
        return self.solid[:, :, 0].reshape(-1, 3)

    def placed(self, position: Vector, yaw: float) -> "Mesh":
        turn = rotation("y", yaw)
        glows = [replace(glow, position=turn @ glow.position + position) for glow in self.glows]
        return replace(self, solid=moved(self.solid, turn, position), glows=glows)


def _stains(seed: int, colour: Vector, size: float) -> Stains:
    rng = Random(f"stains {seed}")
    # Mud is dark on a pale thing and dusty on a dark one, or it would not show.
    pale = 0.3 * colour[0] + 0.6 * colour[1] + 0.1 * colour[2] > 0.3
    red = rng.uniform(0.22, 0.34) if pale else rng.uniform(0.66, 0.76)
    mud = (red, red * rng.uniform(0.68, 0.85), red * rng.uniform(0.3, 0.5))
    return Stains(mud, rng.randrange(VARIANTS), size * rng.uniform(1.1, 1.6), rng.random())


def _appearance(part: Part, uv: np.ndarray, broken: bool, stains: Stains | None) -> Appearance:
    material = part.material
    if not is_picture(material.texture):
        return Appearance(material, (0, 0), (material.tile, material.tile), False, stains)
    low, high = uv.min(axis=0), uv.max(axis=0)
    # The margin keeps rounding at the rim from wrapping around to the picture's far side.
    return Appearance(material, tuple(low - 1e-4), tuple(high - low + 2e-4), broken and material.cracks, stains)


def _shatter(solid: Solid, seed: int) -> Solid:
    """Split into shards. The one at the bottom stays, and the others lie around it."""
    rng = Random(f"shards {seed}")
    centres = solid[:, :, 0].mean(axis=1)
    # Not the greatest radius, which a spout or a handle would set.
    radius, height = np.quantile(np.hypot(centres[:, 0], centres[:, 2]), 0.7), centres[:, 1].max()
    impacts = [centres[centres[:, 1].round(9).argmin()] * (0.5, 1, 0.5)]
    gaps = [((centres - impacts[0]) ** 2).sum(axis=1)]
    for _ in range(rng.randint(5, 7)):
        faces = rng.sample(range(len(centres)), 10)
        impacts.append(centres[faces[np.min(gaps, axis=0)[faces].round(9).argmax()]])
        gaps.append(((centres - impacts[-1]) ** 2).sum(axis=1))
    # Symmetry makes ties, and rounding settles them the same way on every processor.
    shard_of = np.round(gaps, 9).argmin(axis=0)
    result, start = solid.copy(), rng.uniform(0, math.tau)
    for shard in range(1, len(impacts)):
        chosen = shard_of == shard
        if not chosen.any():
            continue
        middle = centres[chosen].mean(axis=0)
        outwards = math.atan2(middle[0], middle[2])
        if height < radius / 2:  # a flat thing only drifts apart
            angle, distance = outwards, math.hypot(middle[0], middle[2]) + radius * rng.uniform(0.2, 0.45)
            turn = rotation("y", rng.uniform(-25, 25))
        else:
            angle = start + math.tau * (shard + rng.uniform(-0.2, 0.2)) / (len(impacts) - 1)
            distance = max(min(1.45 * radius, 0.2), 1.15 * radius, 0.4 * height) * rng.uniform(0.9, 1.2)
            fall = rotation("x", rng.choice((-1, 1)) * rng.uniform(65, 100))
            turn = rotation("y", rng.uniform(0, 360)) @ fall @ rotation("y", -math.degrees(outwards))
        piece = moved(solid[chosen], turn, -turn @ middle)
        piece[:, :, 0] *= 0.8  # leaves gaps, so that the shards do not merge into one heap
        piece[:, :, 0] += (
            distance * math.sin(angle),
            0.002 - piece[:, :, 0, 1].min(),
            distance * math.cos(angle),
        )
        result[chosen] = piece
    return result


class Geometry:
    """An object's shape alone. That is enough to find it a place, and much quicker than a whole mesh."""

    def __init__(self, model: Model, seed: int = 0, shatters: bool = False) -> None:
        self.parts, self.state, self.seed = model.parts, model.state, seed
        solid, scale, top = np.concatenate([part.posed for part in model.parts]), model.scale, model.top
        self.solid = _shatter(solid, seed) if shatters and model.state.broken else solid
        self.solid[:, :, 0] *= scale
        self.glows = [replace(glow, position=glow.position * scale) for glow in model.glows]
        self.top = top and Top(top.width * scale, top.height * scale, top.depth * scale)
        columns = np.ascontiguousarray(self.solid[:, :, 0].reshape(-1, 3).T)
        self.bounds = np.array([columns.min(axis=1), columns.max(axis=1)])

    @cached_property
    def mesh(self) -> Mesh:
        return _textured(self)


def _textured(geometry: Geometry) -> Mesh:
    parts, state, seed = geometry.parts, geometry.state, geometry.seed
    counts = [len(part.posed) for part in parts]
    appearance_of = np.repeat(np.arange(len(parts)), counts)
    rest = np.concatenate([part.at_rest for part in parts])
    facing = np.abs(rest[:, 0, 1] + rest[:, 1, 1] + rest[:, 2, 1]).round(6).argmax(axis=1)
    uv = np.take_along_axis(rest[:, :, 0], _TEXTURE_AXES[facing, None], axis=2) * _TEXTURE_SIGNS[facing, None]
    areas = np.linalg.norm(np.cross(rest[:, 1, 0] - rest[:, 0, 0], rest[:, 2, 0] - rest[:, 0, 0]), axis=1) / 2
    colour = parts[np.bincount(appearance_of, areas).argmax()].material.colour
    size = float(np.ptp(rest[:, :, 0], axis=(0, 1)).max()) if state.dirty else 0.0

    appearances, start = [], 0
    for part, count in zip(parts, counts, strict=True):
        own_uv = uv[start : start + count]
        if is_picture(part.material.texture):  # it spans the part's broad faces, not its rim
            own = facing[start : start + count]
            own_uv = own_uv[own == own[areas[start : start + count].argmax()]]
        stains = _stains(seed, part.material.colour, size) if state.dirty else None
        appearances.append(_appearance(part, own_uv.reshape(-1, 2), state.broken, stains))
        start += count

    return Mesh(geometry.solid, uv, appearance_of, appearances, geometry.glows, colour)


@lru_cache(maxsize=256)
def build(kind: Kind, seed: int, state: State) -> Geometry:
    model = Model(seed, state)
    kind.build(model)
    return Geometry(model, seed, kind.shatters)
