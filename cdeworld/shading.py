"""Colour for traced pixels: textures, dirt, the lamp with its shadows, ambient light and glow.

Arrays are [channel, pixel] in single precision, which is what makes this cheaper than the tracing.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

from cdeworld.camera import Camera
from cdeworld.mesh import Appearance, Mesh
from cdeworld.model import Glow
from cdeworld.room import Light
from cdeworld.textures import SIDE, texture


def _floats(values: object) -> np.ndarray:
    return np.ascontiguousarray(values, dtype=np.float32)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _to_camera_frame(camera: Camera, point: object) -> np.ndarray:
    return _floats(camera.axes @ (np.array(point) - camera.position))[:, None]


def _surface(mesh: Mesh, camera: Camera, seen: np.ndarray, slot: np.ndarray, side: int) -> tuple[np.ndarray, ...]:
    """Each pixel's position and normal in the camera's frame, and its texture coordinates.

    Within a triangle, any attribute divided by the depth is linear in the pixel's coordinates.
    """
    solid = mesh.solid[seen]
    corners, normals = (solid[:, :, 0] - camera.position) @ camera.axes.T, solid[:, :, 1] @ camera.axes.T
    adjugate = np.cross(corners[:, [1, 2, 0]], corners[:, [2, 0, 1]])
    volume = np.einsum("ij,ij->i", adjugate[:, 0], corners[:, 0])
    # Thin things are seen from both sides, so normals are turned to the side that faces the camera.
    agrees = np.einsum("ij,ij->i", adjugate.sum(axis=1), normals.sum(axis=1)) * volume
    normals = normals * np.where(agrees > 0, -1, 1)[:, None, None]
    attributes = np.concatenate([np.ones((len(seen), 3, 1)), mesh.uv[seen], normals], axis=2)
    planes = attributes.transpose(0, 2, 1) @ adjugate / np.where(volume == 0, 1, volume)[:, None, None]

    ticks = _floats((2 * (np.arange(side) + 0.5) / side - 1) * camera.half_width)
    x, y = np.tile(ticks, side), ticks.repeat(side)
    values = np.stack(
        [a.take(slot) * x + b.take(slot) * y + c.take(slot) for a, b, c in _floats(planes.transpose(1, 2, 0))]
    )
    depth = 1 / values[0].clip(0.05, 50)
    normal = values[3:] / np.sqrt(_dot(values[3:], values[3:]) + 1e-12)
    return np.stack([x * depth, y * depth, depth]), normal, values[1:3] * depth


def _sample_textures(names: Sequence[tuple[str, int, bool]], which: np.ndarray, uv: np.ndarray) -> np.ndarray:
    pages = {name: page for page, name in enumerate(dict.fromkeys(names))}
    atlas = np.concatenate([texture(*name) for name in pages])
    starts = np.array([pages[name] * SIDE * SIDE for name in names], dtype=np.int32)
    column, row = np.floor(uv.clip(-1e4, 1e4) * SIDE).astype(np.int32) & (SIDE - 1)
    texels = atlas.take(starts.take(which) + row * SIDE + column)
    return _floats(texels.view(np.uint8).reshape(-1, 4).T[:3]) / 255


def _paint(appearances: Sequence[Appearance], which: np.ndarray, uv: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each pixel's own colour, gloss and glow."""
    rows = [(*f.material.colour, *f.uv_origin, *f.uv_size, f.material.gloss, f.material.glow) for f in appearances]
    table = _floats(np.array(rows).T).take(which, axis=1)
    names = [(f.material.texture, f.material.variant, f.cracked) for f in appearances]
    colour, gloss, glow = (
        table[:3] * _sample_textures(names, which, (uv - table[3:5]) / table[5:7]),
        table[7],
        table[8],
    )

    if stains := [f.stains for f in appearances if f.stains]:
        stained = np.array([f.stains is not None for f in appearances])
        pixels = np.flatnonzero(stained.take(which))
        which = (stained.cumsum() - 1).take(which[pixels])
        table = _floats(np.array([(*s.colour, s.tile, s.offset) for s in stains]).T).take(which, axis=1)
        names = [("stains", s.variant, False) for s in stains]
        cover = 0.92 * _sample_textures(names, which, uv[:, pixels] / table[3] + table[4])[0]
        colour[:, pixels] += cover * (table[:3] - colour[:, pixels])
        gloss[pixels] *= 1 - cover
    return colour, gloss, glow


def _ambient_occlusion(depth: np.ndarray, side: int) -> np.ndarray:
    """Less than 1 in corners and hollows.

    Inverse depth is linear on a plane, so a pixel is sunk if it lies behind the mean of two opposite ones.
    """
    nearness, pad = (1 / depth).reshape(side, side), round(side * 0.04)
    padded = np.pad(nearness, pad, mode="reflect", reflect_type="odd")
    darkness = np.zeros_like(nearness)
    for turn in range(8):
        angle, reach = 1.18 * turn, pad * (turn + 2) / 9
        dx, dy = round(reach * np.cos(angle)), round(reach * np.sin(angle))
        one, other = (padded[pad + s * dy :, pad + s * dx :][:side, :side] for s in (-1, 1))
        sunk = (one + other) / nearness - 2
        # The effect ends behind a much nearer thing, which would otherwise wear a dark outline.
        darkness += np.maximum(np.minimum(sunk, 0.09 - sunk), 0)
    return 1 - 2.2 * uniform_filter(darkness, 1 + 2 * (side // 100)).ravel()


def _add_glows(
    lighting: np.ndarray, glows: Sequence[Glow], camera: Camera, position: np.ndarray, normal: np.ndarray
) -> None:
    for glow in glows:
        towards = _to_camera_frame(camera, glow.position) - position
        squared = _dot(towards, towards)
        near = np.flatnonzero(squared < glow.reach**2)
        distance = np.sqrt(squared[near]) + 1e-4
        facing = (0.3 + 0.7 * _dot(towards, normal)[near] / distance).clip(0, 1)
        amount = 1.3 * facing * (1 - distance / glow.reach) ** 2
        for channel, share in zip(lighting, glow.colour, strict=True):
            channel[near] += share * amount


def shade(mesh: Mesh, camera: Camera, light: Light, triangle: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """An 8-bit RGB image from the tracer's two maps."""
    side = len(triangle)
    is_seen = np.bincount(triangle.ravel(), minlength=len(mesh.solid)) > 0
    seen, slot = np.flatnonzero(is_seen), (is_seen.cumsum() - 1).take(triangle.ravel())
    position, normal, uv = _surface(mesh, camera, seen, slot, side)
    used, appearance_of = np.unique(mesh.appearance_of[seen], return_inverse=True)
    colour, gloss, glow = _paint([mesh.appearances[index] for index in used], appearance_of.take(slot), uv)

    to_eye = -position / np.sqrt(_dot(position, position))
    to_lamp = _to_camera_frame(camera, light.position) - position
    squared = _dot(to_lamp, to_lamp)
    to_lamp /= np.sqrt(squared)
    reaching = uniform_filter(_floats(lit), 1 + 2 * (side // 200)).ravel() * 1.7 / (1 + squared / 11)
    halfway = to_lamp + to_eye
    highlight = (_dot(normal, halfway).clip(0, None) ** 2 / (_dot(halfway, halfway) + 1e-6)).clip(0.3, 1) ** 24
    upwards = _dot(normal, _floats(camera.axes[:, 1]))
    ambient = (0.72 + 0.14 * upwards + 0.34 * np.abs(_dot(normal, to_eye))) * _ambient_occlusion(position[2], side)

    lamp = _floats(light.colour)[:, None]
    lighting = _floats(light.ambient)[:, None] * ambient + lamp * (reaching * _dot(normal, to_lamp).clip(0, 1))
    _add_glows(lighting, mesh.glows, camera, position, normal)
    lighting += np.minimum(glow, 1) * (1.1 - lighting)
    image = colour * lighting + lamp * (0.7 * reaching * gloss * highlight)
    if glow.max() > 1:
        width = 1 + 2 * round(side * 0.025)
        halo = (colour * np.maximum(glow - 1, 0)).reshape(3, side, side)
        image += (1.6 - 1.1 * (glow > 1)).astype(np.float32) * uniform_filter(
            uniform_filter(halo, (1, width, width)), (1, width, width)
        ).reshape(3, -1)
    # Bright values roll off instead of clipping, which keeps the shape of white things.
    excess = np.maximum(image - 0.75, 0)
    image -= excess - excess / (1 + 2.6 * excess)
    return np.ascontiguousarray((image.clip(0, 1) * 255 + 0.5).astype(np.uint8).T).reshape(side, side, 3)
