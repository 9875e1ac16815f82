"""Ball Agent: four coloured blobs whose eight coordinates are the label."""

from collections.abc import Sequence

import numpy as np

from cdelib.acia.samples import Drawn, Generated, SampleRequest

SIDE, SIGMA = 64, 4.0
LOW, HIGH, APART = 0.1, 0.9, 0.2
_COLOURS = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "yellow": (1, 1, 0)}
_COUNTS = (10_000, 1_000, 2_000, 2_000)
_INTERVENED = np.array([0, 1, 2, 4])  # coordinates, in each environment
_TOP_SPEED, _TRAIL = 0.06, 6


class Ball(Generated):
    """Still, as in the authors' code: the intervention sets coordinates."""

    _seen, _unseen = ("0 intervened", "1 intervened", "2 intervened"), "4 intervened, to another value"
    _label_names = tuple(f"{colour} {axis}" for colour in _COLOURS for axis in "xy")
    _point_size = 2
    defaults = {
        "shift": "environment",
        "backbone": "pixels",
        "image_size": SIDE,
        "encoder": "strided",
        "high_dim": 32,
        "continuous": True,
        "tolerance": SIGMA,
        "independence_weight": 0.01,
        "consistency_weight": 0.05,
    }

    def __init__(self, name: str) -> None:
        self.name, self.source = name, {"data": name}

    def _pools(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        return np.split(np.arange(sum(_COUNTS)), np.cumsum(_COUNTS)[:-1])

    def _draw(self, items: np.ndarray, environment: np.ndarray, request: SampleRequest) -> Drawn:
        rng = np.random.default_rng([request.seed, 1])
        paths = self._paths(_spread_out(len(items), rng), environment, request, rng)
        fading = np.linspace(0.2, 0.5, paths.shape[2])
        fading[-1] = 1
        labels = (SIDE * paths[:, :, -1]).astype(np.float32)
        return Drawn(labels, lambda at, copy: _painted(paths[at, copy], fading))

    def _paths(
        self, start: np.ndarray, environment: np.ndarray, request: SampleRequest, rng: np.random.Generator
    ) -> np.ndarray:
        """[N, 2, moments, 8]: intervened, then observed."""
        moved = _intervened(start, environment, (0.5, 0.3), rng.uniform(LOW, HIGH, start.shape), request, rng)
        return np.stack([moved, start], axis=1)[:, :, None]


class MovingBall(Ball):
    """The balls drift and bounce off the walls, and leave a trail. The intervention sets velocities."""

    def _paths(
        self, start: np.ndarray, environment: np.ndarray, request: SampleRequest, rng: np.random.Generator
    ) -> np.ndarray:
        velocity, fresh = rng.uniform(-_TOP_SPEED, _TOP_SPEED, (2, *start.shape))
        changed = _intervened(velocity, environment, (0, 1.5 * _TOP_SPEED), fresh, request, rng)
        free = start[:, None, None] + np.stack([changed, velocity], axis=1)[:, :, None] * np.arange(_TRAIL)[:, None]
        return HIGH - np.abs((free - LOW) % (2 * (HIGH - LOW)) - (HIGH - LOW))


def _spread_out(count: int, rng: np.random.Generator) -> np.ndarray:
    places = np.zeros((count, len(_COLOURS), 2))
    first, second = np.triu_indices(len(_COLOURS), 1)
    while (close := (np.linalg.norm(places[:, first] - places[:, second], axis=-1) < APART).any(axis=1)).any():
        places[close] = rng.uniform(LOW, HIGH, places[close].shape)
    return places.reshape(count, -1)


def _intervened(
    values: np.ndarray,
    environment: np.ndarray,
    fixed: tuple[float, float],
    fresh: np.ndarray,
    request: SampleRequest,
    rng: np.random.Generator,
) -> np.ndarray:
    """`fixed` is what a perfect intervention sets in the training environments, and in the unseen one."""
    chosen = rng.random(values.shape).argsort(axis=1) < _INTERVENED[environment, None]
    target = np.where(environment < len(_INTERVENED) - 1, *fixed)[:, None]
    target = target if request.intervention == "perfect" else fresh
    return np.where(chosen, (1 - request.strength) * values + request.strength * target, values)


def _painted(paths: np.ndarray, fading: np.ndarray) -> np.ndarray:
    """From [n, moments, 8] to bytes [n, 64, 64, 3]."""
    centres = SIDE * paths.reshape(*paths.shape[:2], len(_COLOURS), 2, 1).astype(np.float32)
    bell = np.exp(-((np.arange(SIDE, dtype=np.float32) + 0.5 - centres) ** 2) / (2 * SIGMA**2))
    blobs = np.zeros((len(paths), len(_COLOURS), SIDE, SIDE), np.float32)
    for moment, brightness in enumerate(fading.tolist()):
        np.maximum(blobs, brightness * bell[:, moment, :, 1, :, None] * bell[:, moment, :, 0, None, :], out=blobs)
    image = blobs.transpose(0, 2, 3, 1).reshape(-1, len(_COLOURS)) @ np.array([*_COLOURS.values()], np.float32)
    return (255 * image.clip(max=1) + 0.5).astype(np.uint8).reshape(len(paths), SIDE, SIDE, 3)
