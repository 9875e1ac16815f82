"""Training one run."""

import os
from pathlib import Path
from typing import Any

from cdelib import records
from cdelib._util import CdelibError, cache_folder, refuse_edits_since_import, say
from cdelib.data import load_data
from cdelib.experiments import _folder
from cdelib.experiments._execute import execute
from cdelib.experiments._open import open_run
from cdelib.experiments._plan import edits_note, make_plan, training_device
from cdelib.methods import Method
from cdelib.tasks import SharedResources
from cdelib.training import Callback


def train(
    pairs: Any,
    method: str | type[Method] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    callback: Callback | None = None,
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
        callback: Called with a dictionary after each step and each epoch. It has `event` ("step" or "epoch"),
            `epoch`, `step`, `fit` and the losses; an epoch's also has its scores. It is no part of the run's identity.
        **settings: Any setting or option of the method, such as `shift="systematic"` or `alpha_contrast=4`.
    """
    if not (callback is None or callable(callback)):
        raise CdelibError(f"callback must be a function of one dictionary, not {callback!r}.")
    refuse_edits_since_import()
    training_device(str(settings.get("device") or "auto"), settings.get("profile", ""))  # before any slow work
    plan = make_plan(load_data(pairs), settings | {"method": method}, SharedResources())
    folder = cache_folder() / "runs" / plan.identity if out is None else Path(out).expanduser()
    if note := edits_note(plan.method):
        say(note)
    if not overwrite and records.has_finished_run(folder, plan.identity):
        say("This run is already finished, so nothing was trained. --overwrite trains it again.")
    else:
        with _folder.locked(folder, wait=out is None):
            if overwrite or not records.has_finished_run(folder, plan.identity):  # another process may have made it
                anew = overwrite or (out is None and records.is_finished(folder))  # a damaged one in the cache
                execute(plan, folder, overwrite=anew, callback=callback)
    return open_run(folder, plan.method.cls, plan.settings.device, plan.network)
