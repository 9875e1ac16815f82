"""What the built-in data sets share: they are drawn from a seed, and painted only when a run needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cdelib._util import CdelibError, digest
from cdelib.data._split_index import PARTS, Split
from cdelib.data.images._images import Images, SampleRequest, Samples
from cdelib.data.media._views import view

_RECIPES = 1  # raised whenever a recipe changes
_SMALL_TEST = 120


@dataclass(frozen=True)
class Drawn:
    labels: np.ndarray  # [N, 2, ...]: of the scored image and of its twin
    paint: Callable[[np.ndarray, int], np.ndarray]  # from positions and a copy to bytes [n, H, W, 3]


class Generated(Images):
    _seen: Sequence[str]  # the training environments
    _unseen: str
    _label_names: Sequence[str]
    _point_size = 1

    def _pools(self, rng: np.random.Generator) -> Sequence[np.ndarray]:
        """The items of each of PARTS, shuffled."""
        raise NotImplementedError

    def _draw(self, items: np.ndarray, environment: np.ndarray, request: SampleRequest) -> Drawn:
        raise NotImplementedError

    def _content(self) -> str:
        return ""

    def _samples(self, request: SampleRequest) -> Samples:
        if request.shift not in ("auto", "environment") or request.hold_out:
            unwanted = "hold_out" if request.hold_out else "shift"
            raise CdelibError(f"{self.name} is always tested on its own unseen environment. Leave {unwanted} out.")
        if request.continuous != self._defaults.get("continuous", False):
            raise CdelibError(f"The kind of {self.name}'s labels is fixed. Leave continuous out.")
        most = [request.train_size, *[_SMALL_TEST if request.small else None] * 3]
        pools = [pool[:size] for pool, size in zip(self._pools(np.random.default_rng(request.seed)), most, strict=True)]
        items, parts = np.concatenate(pools), np.repeat(PARTS, [len(pool) for pool in pools])
        environment = np.where(parts == "ood", len(self._seen), np.arange(len(items)) % len(self._seen))
        drawn, copies = self._draw(items, environment, request), 1 if request.intervention == "none" else 2

        def paint(positions: np.ndarray, copy: int) -> np.ndarray:
            images = drawn.paint(positions, copy)
            if images.shape[1:3] == request.size:
                return images
            return np.stack([view(Image.fromarray(image), request.size) for image in images])

        return Samples(
            names=[f"{self.name}/{item}" for item in items],
            labels=drawn.labels[:, :copies],
            label_names=list(self._label_names),
            environment=environment,
            environment_names=[*self._seen, self._unseen],
            split=Split("environment", parts, [self._unseen]),
            clusters=np.arange(len(items)),
            fingerprint=digest(_RECIPES, self.name, self._content()),
            paint=paint,
            point_size=self._point_size,
        )
