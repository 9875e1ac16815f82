"""Camelyon17 from the folder that WILDS unpacks, with its official split by hospital."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdelib._util import CdelibError, listed
from cdelib.data._view_cache import View
from cdelib.data.images._images import SampleRequest
from cdelib.data.images._table import ImageTable
from cdelib.data.public._stain import restained
from cdelib.data.tables._table import column_key, read_table

_NUMBERS = ("patient", "node", "x_coord", "y_coord", "tumor", "center", "split")
_VALIDATION_CENTRE, _TEST_CENTRE = 1, 2
CAMELYON_DEFAULTS = {"backbone": "resnet18.a1_in1k", "image_size": 96, "low_dim": 256, "high_dim": 64}


def find_camelyon(folder: Path) -> Path | None:
    places = (folder, folder / "camelyon17_v1.0")
    return next((p / "metadata.csv" for p in places if (p / "metadata.csv").is_file()), None)


def is_camelyon(table: pd.DataFrame) -> bool:
    return {"patient", "node", "tumor"} <= set(map(column_key, table.columns))


class Camelyon(ImageTable):
    def __init__(self, metadata: Path, root: Path | None) -> None:
        table = _as_image_table(read_table(metadata, known=_NUMBERS), metadata)
        super().__init__(table, root or metadata.parent, "camelyon17", str(metadata))

    @property
    def _defaults(self) -> Mapping[str, Any]:  # type: ignore[override]
        return CAMELYON_DEFAULTS

    def _twinned(self, views: list[tuple[View, ...]], request: SampleRequest) -> list[tuple[View, ...]]:
        if request.intervention == "none":
            return views
        return [(view, _restained(view, request)) for (view,) in views]


def _restained(view: View, request: SampleRequest) -> View:
    seed = int(view.pixels[:8], 16) + request.seed
    change = functools.partial(restained, strength=request.strength, seed=seed)
    return replace(view, change=change, change_name=f"stain 1 {request.strength} {seed}")


def _as_image_table(metadata: pd.DataFrame, path: Path) -> pd.DataFrame:
    metadata = metadata.rename(columns=lambda name: name.strip().lower())
    if missing := [name for name in _NUMBERS if name not in metadata]:
        raise CdelibError(f"{path} lacks {listed(missing)}, so it is not the metadata.csv of WILDS's Camelyon17.")
    numbers = metadata[list(_NUMBERS)].apply(pd.to_numeric, errors="coerce")
    if (odd := ~(numbers % 1 == 0).all(axis=1) | ~numbers["tumor"].isin([0, 1])).any():
        raise CdelibError(f"Row {odd.idxmax()} of {path} does not hold WILDS's whole numbers. Download it again.")
    rows = numbers.astype(int)
    slide = "patient_" + rows["patient"].map("{:03d}".format).astype(str) + "_node_" + rows["node"].astype(str)
    place = "_x_" + rows["x_coord"].astype(str) + "_y_" + rows["y_coord"].astype(str)
    parts = [rows["center"] == _TEST_CENTRE, rows["center"] == _VALIDATION_CENTRE, rows["split"] == 1]
    return pd.DataFrame(
        {
            "image": "patches/" + slide + "/patch_" + slide + place + ".png",
            "label": np.where(rows["tumor"] == 1, "tumour", "normal"),
            "environment": "centre " + rows["center"].astype(str),
            "group": slide,
            "split": np.select(parts, ["ood", "val", "iid"], "train"),
        }
    )
