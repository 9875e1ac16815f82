"""Training one run."""

import os
from pathlib import Path
from typing import Any

from cdelib import records
from cdelib._util import cache_folder, say
from cdelib.data import load_data
from cdelib.experiments import _folder
from cdelib.experiments._execute import execute
from cdelib.experiments._open import open_run
from cdelib.experiments._plan import SharedResources, make_plan, training_device
from cdelib.methods import Method


def train(
    pairs: Any,
    method: str | type[Method] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Any:
    """Split the data, train a method, test it, and store the run: a `Run`, or an `ImageRun` for single images.

    Args:
        pairs: What `load_pairs` or `load_images` returns, or anything that they take.
        method: A built-in method's name, `file.py:Class`, `module:Class`, or a subclass of `Method`. By
            default `cde` for pairs and `acia` for single images.
        out: The run's folder; by default one under `runs` in the cache folder. If it holds this same run, that
            is resumed or, if finished, returned.
        overwrite: Replace the run in `out`.
        **settings: Any setting or option of the method, such as `shift="systematic"` or `alpha_contrast=4`.
    """
    training_device(str(settings.get("device") or "auto"), settings.get("profile", ""))  # before any slow work
    resources = SharedResources()
    plan = make_plan(load_data(pairs), settings | {"method": method}, resources)
    folder = cache_folder() / "runs" / plan.identity if out is None else Path(out).expanduser()
    if not overwrite and records.has_finished_run(folder, plan.identity):
        say("This run is already finished, so nothing was trained. --overwrite trains it again.")
    else:
        with _folder.locked(folder, wait=out is None):
            if overwrite or not records.has_finished_run(
                folder, plan.identity
            ):  # another process may have finished it by now
                execute(plan, folder, resources, overwrite=overwrite)
    return open_run(folder, plan.method.cls, plan.settings.device, plan.network)
