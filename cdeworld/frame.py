"""A scene's true state at one time, and its picture."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from cdeworld.camera import Camera
from cdeworld.item import Item
from cdeworld.kinds import State
from cdeworld.layout import Layout
from cdeworld.mesh import Mesh
from cdeworld.room import Light
from cdeworld.shading import shade
from cdeworld.tracing import Tracer

_OVERSAMPLING = 1.25  # rays per pixel along each side, to smooth edges


@dataclass(frozen=True)
class Picture:
    colours: np.ndarray  # [row, column, RGB]
    instances: np.ndarray  # [row, column]: 0 for the room, else 1 + the item's index in the layout


@dataclass(frozen=True)
class SceneState:
    layout: Layout
    states: tuple[State, ...]  # one for each of the layout's items
    camera: Camera
    light: Light
    occluder: Item | None = None

    def after(self, action: str, index: int) -> "SceneState":
        return replace(self, states=(*self.states[:index], self.states[index].after(action), *self.states[index + 1 :]))

    def describe(self, index: int) -> dict[str, Any]:
        """The true state, for a pair in which the item at `index` is acted on."""
        room, item, occluder = self.layout.room, self.layout.items[index], self.occluder
        objects = [
            {
                "id": number,
                "class": other.kind.name,
                **{name: getattr(state, name) for name in other.kind.states},
            }
            for number, (other, state) in enumerate(zip(self.layout.items, self.states, strict=True), 1)
        ]
        size = np.ptp(item.default_geometry.bounds, axis=0).tolist()
        looks = {"colour": item.default_geometry.mesh.colour, "size": size, "position": item.position, "yaw": item.yaw}
        surfaces = {"walls": room.walls.texture, "wall_colour": room.walls.colour}
        surfaces |= {"floor": room.floor.texture, "floor_colour": room.floor.colour}
        return _rounded(
            {
                "object": objects[index] | looks,
                "others": objects[:index] + objects[index + 1 :],
                "room": {"kind": room.kind, "width": room.width, "depth": room.depth, **surfaces},
                "light": asdict(self.light),
                "camera": asdict(self.camera),
                "occluder": occluder and {"id": len(objects) + 1, "position": occluder.position, "yaw": occluder.yaw},
            }
        )


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(part) for part in value]
    return round(float(value), 3) if isinstance(value, float) else value


class Frame:
    """A scene's state as one mesh, ready to draw. It reuses the rays of `previous` if only surfaces differ."""

    def __init__(self, scene_state: SceneState, previous: "Frame | None" = None) -> None:
        self.scene_state = scene_state
        things = list(zip(scene_state.layout.items, scene_state.states, strict=True))
        things += [(scene_state.occluder, State())] if scene_state.occluder else []
        known = previous._placed if previous else {}
        self._placed: dict[tuple[Item, State], Mesh] = {
            (item, state): known.get((item, state)) or item.mesh(state) for item, state in things
        }
        meshes = [scene_state.layout.room.mesh, *self._placed.values()]
        starts = np.cumsum([0] + [len(mesh.appearances) for mesh in meshes[:-1]])
        self._mesh = Mesh(
            np.concatenate([mesh.solid for mesh in meshes]),
            np.concatenate([mesh.uv for mesh in meshes]),
            np.concatenate([mesh.appearance_of + start for mesh, start in zip(meshes, starts, strict=True)]),
            [appearance for mesh in meshes for appearance in mesh.appearances],
            [glow for mesh in meshes for glow in mesh.glows],
        )
        self._instance_of = np.arange(len(meshes), dtype=np.uint8).repeat([len(mesh.solid) for mesh in meshes])
        view = (self._mesh.solid[:, :, 0], scene_state.camera, scene_state.light.position)
        self._tracer: Tracer = previous._tracer if previous and previous._tracer.shows(*view) else Tracer(*view)

    def _draw(self, side: int) -> Picture:
        triangle, lit = self._tracer.trace(side)
        colours = shade(self._mesh, self.scene_state.camera, self.scene_state.light, triangle, lit)
        return Picture(colours, self._instance_of[triangle])

    @cached_property
    def thumbnail(self) -> Picture:
        """A quick look for judging visibility. Its size is fixed, so all image sizes get the same scenes."""
        return self._draw(64)

    def picture(self, size: int) -> Picture:
        large = self._draw(round(size * _OVERSAMPLING))
        colours = Image.fromarray(large.colours).resize((size, size), Image.Resampling.BICUBIC)
        instances = Image.fromarray(large.instances).resize((size, size), Image.Resampling.NEAREST)
        return Picture(np.array(colours), np.array(instances))
