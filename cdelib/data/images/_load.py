"""Loading images with labels and environments, and telling them from pairs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cdelib._util import CdelibError, did_you_mean, silenced
from cdelib.data._load import _absolute, _as_text, _refuse_options, _table_in, existing_folder, load_pairs
from cdelib.data._pairs import Pairs
from cdelib.data.images._ball import Ball, MovingBall
from cdelib.data.images._digits import Colored, HardColored, Rotated
from cdelib.data.images._folders import is_laid_out, table_of_folders
from cdelib.data.images._images import Images
from cdelib.data.images._table import ALIASES, COLUMNS, ImageTable
from cdelib.data.public._camelyon import Camelyon, find_camelyon, is_camelyon
from cdelib.data.public._mnist import find_mnist
from cdelib.data.public._named import NAMED_IMAGES, is_named, locate_named
from cdelib.data.tables import _pair_table
from cdelib.data.tables._paths import names_in
from cdelib.data.tables._table import column_key, read_table

FROM_DIGITS: Mapping[str, Any] = {"cmnist": Colored, "cmnist-hard": HardColored, "rmnist": Rotated}
BALLS = {"ball": Ball, "ball-moving": MovingBall}
NAMES = (*FROM_DIGITS, *(f"{name}-digits" for name in FROM_DIGITS), *BALLS)
_TABLE_NAMES = ("images.csv", "images.tsv", "images.xlsx")
_KNOWN = (*COLUMNS, *ALIASES, "patient", "node", "tumor")


def load_images(
    data: str | os.PathLike[str] | pd.DataFrame | Images,
    *,
    root: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
) -> Images:
    """Load single images with a label and an environment, for ACIA and its baselines.

    Args:
        data: A table of `image`, `label` and `environment` (CSV, TSV, xlsx or a DataFrame), a folder that holds
            `images.csv`, a folder laid out `environment/label/image`, the WILDS folder of Camelyon17,
            `chop/cameras.csv`, or one of `cmnist`, `cmnist-hard`, `rmnist`, `ball` and `ball-moving`. With `-digits`
            after an MNIST name, scikit-learn's digits are used.
        root: The folder that the table's paths start from, or the folder that holds MNIST.
        encoding: Of a CSV or TSV file, such as `cp1251`; by default it is guessed.
    """
    if not isinstance(data, str | os.PathLike) or _is_built_in(data):
        _refuse_options("these images", encoding=encoding)
    if isinstance(data, Images):
        _refuse_options("images that are already loaded", root=root)
        return data
    base = None if root is None else existing_folder(root, "root")
    if isinstance(data, pd.DataFrame):
        return ImageTable(_as_text(data), base or Path.cwd(), "table", "The DataFrame")
    if not isinstance(data, str | os.PathLike):
        raise CdelibError(f"The data must be a path, a name or a DataFrame, not {type(data).__name__}.")
    if _is_built_in(data):
        return _built_in(str(data), base)
    if is_named(data) and data in NAMED_IMAGES:
        data, base = locate_named(str(data), base)
    images: Images
    if file := _table_at(path := _absolute(data)):
        table = read_table(file, known=_KNOWN, encoding=encoding)
        name = file.parent.name if file.stem.lower() == "images" else file.stem
        images = Camelyon(file, base) if is_camelyon(table) else ImageTable(table, base or file.parent, name, str(file))
    elif not _holds_pair_table(path) and (listing := table_of_folders(path)) is not None:
        _refuse_options("a folder of environments", root=root, encoding=encoding)
        images = ImageTable(listing, path, path.name, str(path))
    else:
        known = [*NAMES, *NAMED_IMAGES]
        raise CdelibError(
            f"{data} is no image table, no folder with images.csv, environment/label/image or Camelyon17's "
            f"metadata.csv, and none of {', '.join(known)}.{did_you_mean(path.name, [*known, *names_in(path.parent)])}"
        )
    given = {"data": file or path, "root": base, "encoding": encoding}
    images._source = {name: str(value) for name, value in given.items() if value}
    return images


def load_data(data: Any, *, root: Any = None, encoding: str | None = None, **options: Any) -> Pairs | Images:
    """Pairs or images, whichever `data` holds."""
    if not holds_images(data, encoding):
        return load_pairs(data, root=root, encoding=encoding, **options)
    _refuse_options("single images", **options)
    return load_images(data, root=root, encoding=encoding)


def _is_built_in(data: Any) -> bool:
    """A folder of that name wins only if it holds data, since runs are often named after their data."""
    if not (isinstance(data, str) and data in NAMES):
        return False
    return not (_table_at(Path(data)) or _holds_pair_table(Path(data)))


def _holds_pair_table(folder: Path) -> bool:
    return any(name.lower().startswith("pairs.") for name in names_in(folder))


def _built_in(name: str, root: Path | None) -> Images:
    if name in FROM_DIGITS:
        return FROM_DIGITS[name](name, find_mnist(root))
    _refuse_options(name, root=root)
    recipe = name.removesuffix("-digits")
    return BALLS[name](name) if name in BALLS else FROM_DIGITS[recipe](recipe, None)


def _table_at(path: Path) -> Path | None:
    if not os.path.isdir(path):  # noqa: PTH112
        return path if os.path.exists(path) else None  # noqa: PTH110
    return _table_in(path, _TABLE_NAMES) or find_camelyon(path)


def holds_images(data: Any, encoding: str | None = None) -> bool:
    if isinstance(data, Images) or _is_built_in(data):
        return True
    if is_named(data):
        return data in NAMED_IMAGES
    if isinstance(data, str | os.PathLike):
        path = _absolute(data)
        if _holds_pair_table(path):
            return False
        if (file := _table_at(path)) is None:
            return os.path.isdir(path) and is_laid_out(path)  # noqa: PTH112
        if not file.is_file():  # a pipe can be read only once
            return False
        with silenced():  # loading it says the same again
            data = read_table(file, known=[*_KNOWN, *_pair_table.COLUMNS, *_pair_table.ALIASES], encoding=encoding)
    if not isinstance(data, pd.DataFrame):
        return False
    keys = {column_key(str(name)) for name in data.columns}
    names = {ALIASES.get(key) or _pair_table.ALIASES.get(key, key) for key in keys}
    return not names & {"before", "after", "video"} and (
        bool(names & {"image", "environment"} and "action" not in names) or {"patient", "node", "tumor"} <= keys
    )
