"""Finding MNIST on this machine, or downloading it."""

import os
from pathlib import Path

from filelock import FileLock

from cdelib.acia.mnist import FILES, mnist_file
from cdelib.files import cache_folder
from cdelib.messages import CdelibError, say


def find_mnist(root: Path | None) -> Path:
    """The folder with the four files: below `root`, or else in CDELIB_DATA, or else downloaded."""
    downloads, shared = cache_folder() / "mnist", os.environ.get("CDELIB_DATA")
    for folder in [root] if root else [Path(shared).expanduser() / "mnist", downloads] if shared else [downloads]:
        for place in (folder, folder / "raw", folder / "MNIST" / "raw"):
            if all(mnist_file(place, name).is_file() for name in FILES):
                return place
    if root:
        raise CdelibError(f"{root} does not hold MNIST: {', '.join(FILES)}, plain or as .gz. Check the path.")
    from torchvision.datasets import MNIST

    say(f"Downloading MNIST (12 MB) to {downloads}.")
    try:
        with FileLock(downloads / ".lock"):
            return Path(MNIST(downloads, download=True).raw_folder)
    except (RuntimeError, OSError) as error:
        raise CdelibError(
            f"Cannot download MNIST ({str(error).strip().splitlines()[0]}). Give its folder as --root, or use "
            "scikit-learn's 1,797 digits by a name such as cmnist-digits."
        ) from error
