"""A run's folder: what it holds, who may write to it, and when it counts as finished."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cdelib._errors import CdelibError
from cdelib._files import cannot_write, read_json, write_json

FORMAT = 1
RECORD, METRICS, PREDICTIONS = "settings.json", "metrics.json", "predictions.csv"
WEIGHTS, BACKBONE = "weights.safetensors", "backbone.safetensors"
REPORT, CONFUSION, INPUTS = "report.txt", "confusion.png", "inputs.png"
TAUGHT = "taught.json"
# metrics.json comes last: a folder that has it is a finished run.
FILES = (RECORD, WEIGHTS, BACKBONE, PREDICTIONS, REPORT, CONFUSION, INPUTS, TAUGHT, METRICS)
_WORK, _LOCK = "unfinished", ".lock"


class BusyError(CdelibError):
    """Another process holds the folder."""


def is_started(folder: Path) -> bool:
    return (folder / RECORD).is_file() or (folder / _WORK / RECORD).is_file()


def is_finished(folder: Path) -> bool:
    return (folder / METRICS).is_file() and (folder / RECORD).is_file()


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A finished run's record and metrics."""
    if not is_finished(folder):
        if (folder / _WORK).is_dir():
            raise CdelibError(f"The run {folder} is not finished. Repeat its `cdelib train` command to resume it.")
        state = f"lacks {RECORD} or {METRICS}" if folder.is_dir() else "is not a folder that exists"
        raise CdelibError(f"{folder} {state}. Give the folder that `cdelib train --out` wrote.")
    record, metrics = read_json(folder / RECORD), read_json(folder / METRICS)
    answers = "labels" if isinstance(record, dict) and "labels" in record else "actions"
    refuse_other_format(record, FORMAT, folder / RECORD, ("id", "settings", "data", "split", "network", answers))
    if not isinstance(metrics, dict) or "selection" not in metrics:
        raise CdelibError(f"{folder / METRICS} does not hold a run's metrics. Restore it from a copy.")
    return record, metrics


def refuse_other_format(content: Any, newest: int, path: Path, needed: tuple[str, ...]) -> None:
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > newest:
        raise CdelibError(f"{path} has format {version}, and this cdelib reads up to {newest}. Upgrade cdelib.")
    if not isinstance(version, int) or not all(name in content for name in needed):
        raise CdelibError(f"{path} was not written by cdelib, or was damaged. Restore it from a copy.")


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / _LOCK).acquire(timeout=-1 if wait else 0)
    except Timeout as error:
        raise BusyError(f"Another process is training in {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise cannot_write(folder, error) from error
    with held:
        yield


def holds(folder: Path, identity: str) -> bool:
    """Whether `folder` has this very run, finished."""
    try:
        return bool(read_run(folder)[0]["id"] == identity)
    except CdelibError:
        return False


def open_work(folder: Path, record: dict[str, Any], *, overwrite: bool) -> Path:
    """The folder for the run's files until it is finished. An older run stays whole until then."""
    work = folder / _WORK
    started = read_json(work / RECORD) if (work / RECORD).is_file() else None
    resuming = isinstance(started, dict) and started.get("id") == record["id"]
    if started is None and work.is_dir() and any(not path.name.startswith(".") for path in work.iterdir()):
        raise CdelibError(f"{work} is in the way, and is not cdelib's. Choose another --out.")
    if not overwrite:
        _refuse_loss(folder, record, started, resuming)
    if not resuming:
        shutil.rmtree(work, ignore_errors=True)
    write_json(work / RECORD, record)
    return work


def finish(folder: Path) -> None:
    work = folder / _WORK
    (folder / METRICS).unlink(missing_ok=True)
    for name in FILES:
        if name == RECORD:  # copied, so that a kill from here on still finds whose work this is
            write_json(folder / name, read_json(work / name))
        elif (work / name).exists():
            (work / name).replace(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    shutil.rmtree(work)


def abandon(folder: Path) -> None:
    shutil.rmtree(folder / _WORK, ignore_errors=True)


def _refuse_loss(folder: Path, record: dict[str, Any], started: Any, resuming: bool) -> None:
    remedy = "Choose another --out, or replace it with --overwrite."
    if is_finished(folder):
        raise CdelibError(f"{folder} holds a finished run{_difference(read_json(folder / RECORD), record)}. {remedy}")
    if resuming:
        return
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise CdelibError(f"{folder} already has a file {taken[0]}. {remedy}")
    if any((folder / _WORK).glob("*.safetensors")):
        raise CdelibError(f"{folder} holds an unfinished run{_difference(started, record)}. {remedy}")


def _difference(old: Any, new: dict[str, Any]) -> str:
    settings = old.get("settings", {}) if isinstance(old, dict) else {}
    changed = [f"{name}={value}" for name, value in settings.items() if new["settings"].get(name, value) != value]
    return f" with {', '.join(changed[:4])}" if changed else " of other data, weights or code"
