"""Reading and checking what runs, sweeps and published summaries store. No torch is imported."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cdelib._record_fields import metrics_fault, record_fault
from cdelib._util import CdelibError, digest, read_json, utf8, write_json, write_text
from cdelib.settings import shown_as

FORMAT = 1
RECORD, METRICS, PREDICTIONS = "settings.json", "metrics.json", "predictions.csv"
WEIGHTS, BACKBONE = "weights.safetensors", "backbone.safetensors"
REPORT, CONFUSION, INPUTS = "report.txt", "confusion.png", "inputs.png"
TAUGHT, CHECKSUMS, PICTURES, PAGE = "taught.json", "checksums.json", "pictures.json", "report.html"
# metrics.json comes last: a folder that has it is a finished run.
FILES = (RECORD, WEIGHTS, BACKBONE, PREDICTIONS, PICTURES, REPORT, PAGE, CONFUSION, INPUTS, TAUGHT, CHECKSUMS, METRICS)
_CHECKED = (RECORD, METRICS, WEIGHTS, BACKBONE, PREDICTIONS, PICTURES, TAUGHT)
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
    """Also true of a run that has lost its record."""
    signs = ([RECORD], [f"{WORK}/{RECORD}"], [METRICS, WEIGHTS], [METRICS, PREDICTIONS])
    return any(all((folder / name).is_file() for name in names) for names in signs)


def is_finished(folder: Path) -> bool:
    return (folder / METRICS).is_file() and (folder / RECORD).is_file()


def read_run(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A finished run's record and metrics, both checked."""
    try:
        absent = [name for name in (RECORD, METRICS) if not (folder / name).is_file()]
    except OSError as error:
        raise CdelibError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from error
    if absent:
        if (folder / WORK).is_dir():
            raise CdelibError(f"The run {folder} is not finished. Repeat its `cdelib train` command to resume it.")
        state = f"lacks {' and '.join(absent)}" if folder.is_dir() else "is not a folder that exists"
        raise CdelibError(f"{folder} {state}. Give the whole folder that `cdelib train --out` wrote.")
    record, metrics = read_json(folder / RECORD), read_json(folder / METRICS)
    refuse_other_format(record, FORMAT, folder / RECORD, ())
    if fault := record_fault(record, whole=True):
        raise damaged(folder / RECORD, fault)
    if fault := metrics_fault(metrics, record, whole=True):
        raise damaged(folder / METRICS, fault)
    verify(folder, [RECORD, METRICS], read_checksums(folder))
    return record, metrics


def is_first_plus(settings: Mapping[str, Any]) -> bool:
    """Whether a run was stored when `cde-plus` meant what is now `cde-plus-1`."""
    return settings["method"] == "cde-plus" and "motion" not in settings


def damaged(path: Path, fault: str) -> CdelibError:
    return CdelibError(f"{path} is damaged: {fault}. Restore it from a copy, or train the run again.")


def write_checksums(folder: Path) -> None:
    found = {name: _checksum(folder / name) for name in _CHECKED if (folder / name).exists()}
    write_json(folder / CHECKSUMS, {"format": 1, "checksums": found})


def read_checksums(folder: Path) -> dict[str, str]:
    """By file name. Empty for a run of the first release."""
    if not (path := folder / CHECKSUMS).exists():
        return {}
    refuse_other_format(content := read_json(path), 1, path, ("checksums",))
    if not (
        isinstance(found := content["checksums"], dict)
        and {RECORD, METRICS, WEIGHTS, PREDICTIONS} <= found.keys() <= {*_CHECKED}
    ):
        raise damaged(path, "it does not list the run's files")
    return found


def verify(folder: Path, names: Iterable[str], checksums: dict[str, str]) -> None:
    for name in names:
        if not (folder / name).is_file():
            raise damaged(folder, f"it lacks {name}")
        if checksums and _checksum(folder / name) != checksums.get(name):
            raise damaged(folder / name, f"it was changed, cut short or taken from another run (see {CHECKSUMS})")


def _checksum(path: Path) -> str:
    """Neither line endings nor a JSON file's layout count, since version control and editors change them."""
    if path.suffix == ".json":
        return digest(read_json(path))
    try:
        with path.open("rb") as file:
            if path.suffix == ".csv":
                return hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise CdelibError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def refuse_other_format(content: Any, newest: int, path: Path, needed: tuple[str, ...]) -> None:
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > newest:
        raise CdelibError(f"{path} has format {version}, and this cdelib reads up to {newest}. Upgrade cdelib.")
    if not isinstance(version, int) or not all(name in content for name in needed):
        raise CdelibError(f"{path} was not written by cdelib, or was damaged. Restore it from a copy.")


def has_finished_run(folder: Path, identity: str) -> bool:
    """Whether `folder` has this very run, finished and whole."""
    try:
        return bool(read_whole_run(folder)["id"] == identity)
    except CdelibError:
        return False


def read_whole_run(folder: Path) -> dict[str, Any]:
    """The record, once every file that the run needs is checked."""
    record, checksums = read_run(folder)[0], read_checksums(folder)
    needed = [WEIGHTS, PREDICTIONS, *[BACKBONE] * record["settings"]["keep_backbone"]]
    verify(folder, checksums or needed, checksums)
    return record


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


def is_summary(content: bytes) -> bool:
    """Whether a file is laid out exactly as `summary_text` does it."""
    try:
        entries = [Entry(**entry) for entry in json.loads(content)["runs"]]
    except (ValueError, TypeError, KeyError):
        return False
    return utf8(_records_text(_SUMMARY_FORMAT, "runs", entries)) == content.replace(b"\r\n", b"\n")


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

    return _records_text(_SUMMARY_FORMAT, "runs", [short(entry) for entry in entries])


def write_records(path: Path, version: int, name: str, records: Iterable[Any]) -> None:
    write_text(path, _records_text(version, name, records))


def _records_text(version: int, name: str, records: Iterable[Any]) -> str:
    """Dataclasses or tuples as JSON, with a line for each, so that a diff shows which moved."""
    lines = [json.dumps(record, ensure_ascii=False, separators=(",", ":"), default=asdict) for record in records]
    return f'{{"format": {version}, "{name}": [\n' + ",\n".join(lines) + "\n]}\n"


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
