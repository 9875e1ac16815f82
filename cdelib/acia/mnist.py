"""Finding handwritten digits: MNIST from a folder or a download, or else scikit-learn's small set."""

import functools
import gzip
import hashlib
import os
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from cdelib.files import cache_folder
from cdelib.messages import CdelibError, CdelibWarning, say

SIDE = 28
_FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


@dataclass(frozen=True, eq=False)
class Digits:
    images: np.ndarray  # bytes, [N, 28, 28]
    labels: np.ndarray
    is_test: np.ndarray

    @functools.cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.images.tobytes() + self.labels.astype(np.uint8).tobytes()).hexdigest()


def find_mnist(root: Path | None) -> Path | None:
    """The folder with the four files. None, with a warning, where there is none and no download works."""
    if root is not None:
        if (found := _holding_the_files(root)) is None:
            raise CdelibError(f"{root} does not hold MNIST: {', '.join(_FILES)}, plain or as .gz. Check the path.")
        return found
    if found := local_mnist():
        return found
    try:
        _download(cache_folder() / "mnist")
    except (RuntimeError, OSError) as error:
        warnings.warn(
            f"MNIST could not be downloaded ({str(error).strip().splitlines()[0]}), so scikit-learn's 1,797 digits "
            "stand in, under a name that ends in -digits. To use MNIST, give its folder as --root.",
            CdelibWarning,
            stacklevel=2,
        )
    return local_mnist()


def local_mnist() -> Path | None:
    given = [Path(folder).expanduser() / "mnist"] if (folder := os.environ.get("CDELIB_DATA")) else []
    return next(filter(None, map(_holding_the_files, [*given, cache_folder() / "mnist"])), None)


def read_mnist(folder: Path) -> Digits:
    arrays = [_read_idx(_file(folder, name) or folder / name) for name in _FILES]
    for images, labels in (arrays[:2], arrays[2:]):
        if labels.ndim != 1 or images.shape != (len(labels), SIDE, SIDE) or labels.max(initial=0) > 9:
            raise CdelibError(f"The images and labels in {folder} do not match as MNIST's do. Download them again.")
    is_test = np.repeat([False, True], [len(arrays[1]), len(arrays[3])])
    return Digits(np.concatenate(arrays[::2]), np.concatenate(arrays[1::2]).astype(np.int64), is_test)


@functools.cache
def small_digits() -> Digits:
    """The UCI digits of Alpaydin and Kaynak, enlarged from 8 pixels to MNIST's 20 within 28."""
    from sklearn.datasets import load_digits

    data = load_digits()
    small = (data.images * 255 / 16).astype(np.uint8)
    images = np.stack([np.asarray(Image.fromarray(digit).resize((20, 20))) for digit in small])
    return Digits(np.pad(images, ((0, 0), (4, 4), (4, 4))), data.target, np.arange(len(images)) >= 1300)


def _download(folder: Path) -> None:
    from torchvision.datasets import MNIST

    say(f"Downloading MNIST (12 MB) to {folder}.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        MNIST(folder, download=True)


def _holding_the_files(folder: Path) -> Path | None:
    places = (folder, folder / "raw", folder / "MNIST" / "raw")
    return next((place for place in places if all(_file(place, name) for name in _FILES)), None)


def _file(folder: Path, name: str) -> Path | None:
    spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))  # some archivers leave the last
    return next((folder / spelt for spelt in spellings if (folder / spelt).is_file()), None)


def _read_idx(path: Path) -> np.ndarray:
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        if content[:3] != b"\0\0\x08":
            raise ValueError("its first bytes are wrong")
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise CdelibError(f"{path} is not a whole MNIST file ({error}). Delete it and download it again.") from error
