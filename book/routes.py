"""What `make paper` and `make gpu-book` share: notebooks run under the paper's recipe, and kept as further pages."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
import papermill
import torch
from nbclient.exceptions import DeadKernelError

import cdelib
from book.catalog import NOTEBOOKS, defaults_of, title_of
from book.execution import execute
from cdelib.files import atomic_write
from cdetools.runs.hardware import choose_device
from cdetools.runs.registry import EVERY_METHOD
from cdetools.runs.settings import Settings
from cdetools.study.stored import StoredResults
from cdetools.sweeps.sweep import devices_for

_SPLITS = 3  # as the paper has three seeds
_A_FOLDER = re.compile(r"""['"](/|~|[A-Za-z]:\\)""")


class Stage(NamedTuple):
    notebook: str
    parameters: dict[str, Any]


def recipe(name: str, profile: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The notebook's parameters for the profile's recipe, untuned. Those among `settings` replace them."""
    declared = defaults_of(name)
    splits = declared["split_seeds"][: 1 if profile == "smoke" else _SPLITS]
    ours = {"profile": profile, "publish": True, "tune": 1, "split_seeds": splits}
    options = {option for _, own in EVERY_METHOD.values() for option in own.model_fields}
    only_parameters = {key for one in NOTEBOOKS for key in defaults_of(one)} - options - Settings.model_fields.keys()
    others = {key: value for key, value in settings.items() if key not in {*declared, *only_parameters}}
    return {key: value for key, value in (ours | settings | {"settings": others}).items() if key in declared}


def devices_of(profile: str, settings: dict[str, Any]) -> list[str]:
    """Where the runs will go: by default every card, and nothing here with Slurm."""
    named = devices_for(settings.get("devices"), settings.get("slurm"), settings)
    if named or "slurm" in settings:
        return named
    if "device" not in settings and torch.cuda.device_count() > 1:
        return devices_for("all", None, {})
    device = choose_device(settings.get("device", "auto"))
    if device.type == "cpu" and profile != "smoke" and settings.get("device") != "cpu":
        raise cdelib.CdelibError(
            "This needs a GPU, and PyTorch finds none. PROFILE=smoke tries the whole route on a CPU, in minutes."
        )
    return [str(device)]


def spread(settings: dict[str, Any], devices: list[str]) -> dict[str, Any]:
    return settings | {"devices": devices} if len(devices) > 1 else settings


def run_stages(stages: Sequence[Stage], *, records: Path, pages: Path, where: str) -> None:
    """Each page is kept as soon as it is done, and a notebook that fails does not hold up the others."""
    failed = []
    for number, (name, parameters) in enumerate(stages):
        try:
            notebook = execute(name, parameters, records=records)
        except papermill.PapermillExecutionError as error:
            if number == 0:  # most likely a wrong setting, which would stop them all
                raise
            failed.append(f"{name} failed: {error.ename}: {error.evalue}")
            print(failed[-1], file=sys.stderr)
            continue
        except DeadKernelError:
            failed.append(f"{name} failed: its kernel was killed, perhaps for memory.")
            print(failed[-1], file=sys.stderr)
            continue
        with atomic_write(pages / f"{name}.ipynb") as scratch:
            nbformat.write(_as_page(notebook, name, parameters, where), scratch)
        if entries := StoredResults(name, parameters["profile"], records).entries:
            print(cdelib.Report(entries, None), flush=True)
    if failed:
        raise cdelib.CdelibError("\n".join([*failed, "The other pages are done: `make book` adds them to the book."]))


def _as_page(notebook: Any, name: str, parameters: dict[str, Any], where: str) -> Any:
    """Of the prose only the headings stay, because its remarks are about the book's own runs."""
    shown = {key: value for key, value in parameters.items() if key != "publish" and not _A_FOLDER.search(repr(value))}
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = "\n\n".join(re.findall(r"^##+ .*", cell.source, re.MULTILINE))
        elif "injected-parameters" in cell.metadata.get("tags", ()):
            cell.source = "\n".join(["# Parameters", *(f"{key} = {value!r}" for key, value in shown.items())])
    smoke = " Its backbone is tiny and untrained, so these figures only show that the route works."
    notebook.cells[0].source = (
        f"# {title_of(name)}, {where}\n\n"
        f"This is [the book's notebook](/notebooks/{name}.ipynb), which explains the tables, "
        f"under the `{parameters['profile']}` profile.{smoke if parameters['profile'] == 'smoke' else ''}"
    )
    notebook.cells = [cell for cell in notebook.cells if cell.source]
    return notebook
