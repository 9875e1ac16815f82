"""Opening a stored run of either kind."""

import os
from pathlib import Path
from typing import Any

import torch

from cdelib import records
from cdelib.experiments._image_run import ImageRun
from cdelib.experiments._run import Run
from cdelib.methods import Method


def load(path: str | os.PathLike[str], *, method: str | type[Method] | None = None, device: str = "auto") -> Any:
    """Open a finished run: a `Run`, or an `ImageRun` if it learnt from single images.

    One trained with your own method predicts only if you name that `method` again.
    """
    return open_run(Path(path).expanduser(), method, str(device))


def open_run(
    path: Path, method: str | type[Method] | None, device: str, network: torch.nn.Module | None = None
) -> Run | ImageRun:
    kind = ImageRun if "labels" in records.read_run(path)[0] else Run
    return kind(path, method, device, network)
