"""Single images with a label and an environment, and the samples that a run draws from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cdelib.data._split_catalog import Split

if TYPE_CHECKING:
    from cdelib.models._backbones import Backbone
    from cdelib.training._activations import Activations


@dataclass(frozen=True)
class Request:
    """All that decides which samples a run gets."""

    size: tuple[int, int]
    intervention: str
    strength: float
    continuous: bool
    shift: str
    seed: int
    train_size: int | None
    small: bool  # few test samples too, for the smoke profile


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
    inputs: Callable[["Backbone"], "Activations"]  # with a column of `rows` for each copy
    pixels: Callable[[int], list[np.ndarray]]  # a sample's copies, as bytes [H, W, 3]
    point_size: int = 1  # how many coordinates make one point, whose distance is the error

    @property
    def label(self) -> np.ndarray:
        return self.labels[:, 0]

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

    def _samples(self, request: Request) -> Samples:
        raise NotImplementedError
