"""Run records for tables, read from run folders, sweep folders or published summaries. No torch is imported."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from cdelib._util import CdelibError, atomic_write, read_json
from cdelib.settings import shown_as

FORMAT = 1
RECORD, METRICS, PREDICTIONS = "settings.json", "metrics.json", "predictions.csv"
WEIGHTS, BACKBONE = "weights.safetensors", "backbone.safetensors"
REPORT, CONFUSION, INPUTS = "report.txt", "confusion.png", "inputs.png"
TAUGHT = "taught.json"
# metrics.json comes last: a folder that has it is a finished run.
FILES = (RECORD, WEIGHTS, BACKBONE, PREDICTIONS, REPORT, CONFUSION, INPUTS, TAUGHT, METRICS)
WORK = "unfinished"
SWEEP, SWEEP_FORMAT, FAILURE = "cdelib-sweep.json", 1, "failure.txt"
_SUMMARY_FORMAT = 1
UNFINISHED = "not finished"


@dataclass(frozen=True)
class Entry:
    """One run, or the reason that there is none."""

    id: str | None = None
    label: str | None = None  # the sweep's name for its row
    data: str = ""
    asked: dict[str, Any] = field(default_factory=dict)  # enough of its settings to place a run that failed
    tried: dict[str, Any] = field(default_factory=dict)  # the hyper-parameters that a search set
    budget: int = 1
    problem: str | None = None
    record: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        shown = {n: v for n, v in (self.asked | self.tried).items() if n not in ("profile", "protocol")}
        details = ", ".join(f"{name} {shown_as(value)}" for name, value in shown.items())
        return f"{self.label} on {self.data} ({details})" if self.asked else str(self.label)


def is_started(folder: Path) -> bool:
    return (folder / RECORD).is_file() or (folder / WORK / RECORD).is_file()


def is_finished(folder: Path) -> bool:
    return (folder / METRICS).is_file() and (folder / RECORD).is_file()


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A finished run's record and metrics."""
    if not is_finished(folder):
        if (folder / WORK).is_dir():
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


def has_finished_run(folder: Path, identity: str) -> bool:
    """Whether `folder` has this very run, finished."""
    try:
        return bool(read_run(folder)[0]["id"] == identity)
    except CdelibError:
        return False


def run_folder(sweep: Path, identity: str) -> Path:
    return sweep / "runs" / identity


def read_entries(path: Path) -> list[Entry]:
    if path.is_file() and path.name not in (SWEEP, RECORD, METRICS):
        return _stored(path, _SUMMARY_FORMAT) if path.suffix.lower() == ".json" else []
    folder = path.parent if path.is_file() else path
    if (folder / SWEEP).is_file():
        return [with_outcome(entry, folder) for entry in _stored(folder / SWEEP, SWEEP_FORMAT)]
    if is_started(folder):
        return [_from_run(Entry(), folder)]
    if not folder.is_dir():
        raise CdelibError(f"There is no file or folder {path}. Give runs, sweeps, or the folder that holds them.")
    inside = [child for child in sorted(folder.iterdir()) if child.is_dir() and not child.is_symlink()]
    return [entry for child in inside for entry in read_entries(child)]


def with_outcome(entry: Entry, sweep: Path) -> Entry:
    return entry if entry.id is None else _from_run(entry, run_folder(sweep, entry.id))


def write_sweep(sweep: Path, entries: list[Entry]) -> None:
    write_records(sweep / SWEEP, SWEEP_FORMAT, "runs", entries)


def write_summary(path: Path, entries: list[Entry]) -> None:
    """All that a table needs, and little enough to keep in version control."""

    def short(entry: Entry) -> Entry:
        record = {name: value for name, value in entry.record.items() if name not in ("actions", "objects")}
        metrics = {
            part: {k: v for k, v in found.items() if k not in ("actions", "objects")}
            if isinstance(found, dict)
            else found
            for part, found in entry.metrics.items()
            if part != "history"
        }
        return replace(entry, record=record, metrics=metrics)

    write_records(path, _SUMMARY_FORMAT, "runs", [short(entry) for entry in entries])


def write_records(path: Path, version: int, name: str, records: Iterable[Any]) -> None:
    """Dataclasses as JSON, with a line for each, so that a diff shows which moved."""
    lines = [json.dumps(asdict(record), ensure_ascii=False, separators=(",", ":")) for record in records]
    with atomic_write(path) as scratch:
        scratch.write_text(f'{{"format": {version}, "{name}": [\n' + ",\n".join(lines) + "\n]}\n", encoding="utf-8")


def _stored(path: Path, newest: int) -> list[Entry]:
    content = read_json(path)
    refuse_other_format(content, newest, path, ("runs",))
    try:
        return [Entry(**entry) for entry in content["runs"]]
    except TypeError as error:
        raise CdelibError(f"{path} is damaged. Restore it from a copy, or run the sweep again.") from error


def _from_run(entry: Entry, folder: Path) -> Entry:
    if not is_finished(folder):
        failed = (folder / FAILURE).is_file()
        problem = (folder / FAILURE).read_text(encoding="utf-8").partition("\n\n")[0] if failed else UNFINISHED
    else:
        try:
            record, metrics = read_run(folder)
            return replace(entry, id=record["id"], data=record["data"]["name"], record=record, metrics=metrics)
        except CdelibError as error:
            problem = str(error)
    return replace(entry, label=entry.label or folder.name, problem=problem.strip())
