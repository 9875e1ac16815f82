"""What sweeps and published summaries store: an entry for each run. No torch is imported."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cdelib.files import read_json, write_text
from cdelib.messages import CdelibError
from cdetools.runs.record_fields import metrics_fault, record_fault
from cdetools.runs.records import (
    METRICS,
    RECORD,
    WORK,
    is_finished,
    is_started,
    read_run,
    records_text,
    refuse_other_format,
    write_records,
)
from cdetools.runs.settings import shown_as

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
    return [entry for child in inside for entry in _entries_inside(child)]


def _entries_inside(folder: Path) -> list[Entry]:
    try:
        return read_entries(folder)
    except OSError as error:  # one folder that may not be read must not hide the others
        return [Entry(label=folder.name, problem=f"Cannot read {folder}: {error.strerror}. Check its permissions.")]


def with_outcome(entry: Entry, sweep: Path) -> Entry:
    return entry if entry.id is None else _from_run(entry, run_folder(sweep, entry.id))


def write_sweep(sweep: Path, entries: list[Entry]) -> None:
    write_records(sweep / SWEEP, SWEEP_FORMAT, "runs", entries)


def write_summary(path: Path, entries: list[Entry]) -> None:
    write_text(path, summary_text(entries))


def summary_text(entries: list[Entry]) -> str:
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

    return records_text(_SUMMARY_FORMAT, "runs", [short(entry) for entry in entries])


def _stored(path: Path, newest: int) -> list[Entry]:
    content = read_json(path)
    refuse_other_format(content, newest, path, ("runs",))
    try:
        entries = TypeAdapter(list[Entry]).validate_python(content["runs"])
    except ValidationError as error:
        raise CdelibError(f"{path} is damaged. Restore it from a copy, or run the sweep again.") from error
    return [_checked(entry, path) if path.name != SWEEP else entry for entry in entries]


def _checked(entry: Entry, summary: Path) -> Entry:
    fault = entry.problem is None and (
        record_fault(entry.record, whole=False) or metrics_fault(entry.metrics, entry.record, whole=False)
    )
    return (
        replace(entry, problem=f"Its record in {summary} is damaged: {fault}.", record={}, metrics={})
        if fault
        else entry
    )


def _from_run(entry: Entry, folder: Path) -> Entry:
    try:
        if not is_finished(folder) and (folder / FAILURE).is_file():
            problem = (folder / FAILURE).read_text(encoding="utf-8", errors="replace").partition("\n\n")[0]
        elif not is_finished(folder) and ((folder / WORK).is_dir() or not is_started(folder)):
            problem = UNFINISHED
        else:
            record, metrics = read_run(folder)
            return replace(entry, id=record["id"], data=record["data"]["name"], record=record, metrics=metrics)
    except (CdelibError, OSError) as error:
        problem = str(error)
    return replace(entry, label=entry.label or folder.name, problem=problem.strip())
