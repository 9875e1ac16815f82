"""Pairs in which nothing happened: a frame, and the same frame after the camera and the light moved a little."""

import functools
from dataclasses import replace

import numpy as np
from PIL import Image, ImageEnhance

from cdelib.data import PairViews, View
from cdelib.methods import Method
from cdelib.tasks._inputs import PairInputs
from cdelib.training import activations_of


def still_pairs(pictures: PairViews, positions: np.ndarray, method: Method) -> PairInputs:
    """From the before frames of the pairs at `positions`."""
    inputs = activations_of([still_views(pictures, at) for at in positions], pictures, method.backbone)
    return PairInputs(inputs, None, method.backbone.mean.device).precomputed(method)


def still_views(pictures: PairViews, position: int) -> tuple[View, View]:
    view = pictures.views[position][0]
    change = functools.partial(_disturbed, seed=int(view.pixels[:8], 16))
    return view, replace(view, change=change, change_name="disturbed 1")


def _disturbed(pixels: np.ndarray, seed: int) -> np.ndarray:
    """Up to 5% off each edge, and up to 15% brighter or darker. The strength varies, so that some hardly move."""
    rng, image = np.random.default_rng(seed), Image.fromarray(pixels)
    margins = rng.random() * rng.uniform(0, 0.05, 4)
    box = np.concatenate([margins[:2], 1 - margins[2:]]) * np.tile(image.size, 2)
    moved = image.resize(image.size, Image.Resampling.BICUBIC, tuple(box))
    return np.asarray(ImageEnhance.Brightness(moved).enhance(rng.uniform(0.85, 1.15)))
