"""Single images with a label and an environment, and the samples that a run draws from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdelib.data._split_index import Split
from cdelib.data._view_cache import View, ViewCache


@dataclass(frozen=True)
class SampleRequest:
    """All that decides which samples a run gets."""

    size: tuple[int, int]
    intervention: str
    strength: float
    continuous: bool
    shift: str
    seed: int
    train_size: int | None
    small: bool  # few test samples too, for the smoke profile
    hold_out: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Samples:
    """Each sample is an image that is scored and, under an intervention, a twin on the other side of it."""

    names: list[str]
    labels: np.ndarray  # [N, copies] classes, or [N, copies, coordinates] numbers; copy 0 is the scored image
    label_names: list[str]  # of the classes, or of the coordinates
    environment: np.ndarray
    environment_names: list[str]
    split: Split
    clusters: np.ndarray  # samples with one number are not independent
    fingerprint: str
    paint: Callable[[np.ndarray, int], np.ndarray]  # from positions and a copy to bytes [n, H, W, 3]
    views: tuple[list[tuple[View, ...]], ViewCache] | None = None  # of files, whose activations can be cached
    point_size: int = 1  # how many coordinates make one point, whose distance is the error

    @property
    def label(self) -> np.ndarray:
        return self.labels[:, 0]

    def pixels(self, position: int) -> list[np.ndarray]:
        """A sample's copies, as bytes [H, W, 3]."""
        return [self.paint(np.array([position]), copy)[0] for copy in range(self.labels.shape[1])]

    @property
    def has_twins(self) -> bool:
        return self.labels.shape[1] > 1


class Images:
    """Images with labels and environments, as `load_images` returns them. None is opened until it is needed.

    `name` is the short name that results are filed under.
    """

    name: str
    _source: dict[str, Any] | None = None  # what `load_images` makes them from again
    _defaults: Mapping[str, Any] = {}  # the settings and options that suit this data

    def __repr__(self) -> str:
        return f"<Images {self.name!r}>"

    def _samples(self, request: SampleRequest) -> Samples:
        raise NotImplementedError
