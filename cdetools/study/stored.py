"""The records behind the book: run summaries and measurements in `results/`, and pictures in `figures/`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from cdelib.data.opposites import are_presets
from cdelib.files import digest, read_json
from cdelib.messages import CdelibError
from cdetools.runs.records import refuse_other_format, write_records
from cdetools.runs.settings import OUTSIDE_IDENTITY, Settings
from cdetools.sweeps.entries import Entry, read_entries, write_summary

_FORMAT = 1
_PACKAGE = Path(__file__).parents[1]
_DEFAULTS = Settings.model_validate({}).model_dump(mode="json")


def book_root() -> Path:
    """The folder with `results/` and `figures/`: the checkout's, or else the copy that a wheel carries."""
    if chosen := os.environ.get("CDELIB_BOOK"):
        return Path(chosen).expanduser().absolute()
    return _PACKAGE.parent if (_PACKAGE.parent / "_toc.yml").is_file() else _PACKAGE / "_book"


def run_key(
    data: str, pairs: int, settings: Mapping[str, Any], source: str | None, version: int, edits: Mapping[str, str]
) -> str:
    """Finds a run without its data or its weights."""
    chosen = {n: v for n, v in settings.items() if n not in OUTSIDE_IDENTITY and v != _DEFAULTS.get(n)}
    return digest(data, pairs, chosen, source, version, *edits.items())[:16]


def key_of(record: Mapping[str, Any]) -> str:
    settings = record["settings"]
    if are_presets(settings["opposites"] or ()):  # found in the data, which a key does not read
        settings = settings | {"opposites": None}
    data = record["data"]
    return run_key(
        data["name"],
        data.get("pairs", 1),
        settings,
        record["method_source"],
        record["results_version"],
        record.get("edits", {}),
    )


@dataclass(frozen=True)
class Measurement:
    """What one measure found in one run."""

    measure: str
    run: str
    key: str
    about: dict[str, Any]  # the data, the row's name and the seeds
    setup: str  # the backbone, the profile and the hardware
    columns: dict[str, list[Any]] = field(default_factory=dict)
    picture: str | None = None  # a file in figures/


def as_frame(measurements: Iterable[Measurement]) -> pd.DataFrame:
    found = [(one, pd.DataFrame(one.columns)) for one in measurements]
    parts = [table.assign(**one.about)[[*one.about, *table]] for one, table in found if len(table)]
    frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    frame.attrs["setups"] = list(dict.fromkeys(one.setup for one, _ in found))
    return frame


class StoredResults:
    """One notebook's records under one profile. It may also use the runs of the other notebooks."""

    def __init__(self, notebook: str, profile: str, root: Path | None = None) -> None:
        self._root, inside = root or book_root(), "" if profile == "laptop" else profile
        self._runs = self._root / "results" / inside / f"{notebook}.json"
        self._measures = self._runs.parent / "measures" / self._runs.name
        self.figures = self._root / "figures" / inside

    @cached_property
    def entries(self) -> list[Entry]:
        return read_entries(self._runs) if self._runs.is_file() else []

    @cached_property
    def measurements(self) -> list[Measurement]:
        if not self._measures.is_file():
            return []
        content = read_json(self._measures)
        refuse_other_format(content, _FORMAT, self._measures, ("measurements",))
        try:
            return [Measurement(**one) for one in content["measurements"]]
        except TypeError as error:
            raise CdelibError(f"{self._measures} is damaged. Restore it from a copy.") from error

    def run(self, key: str | None) -> Entry | None:
        """By its key, or by its identity."""
        return self._index.get(key)

    def failure(self, wanted: Entry) -> Entry | None:
        place = (wanted.label, wanted.data, wanted.asked)
        return next((e for e in self.entries if e.problem and (e.label, e.data, e.asked) == place), None)

    def measurement(self, measure: str, key: str | None) -> Measurement | None:
        found = (one for one in self.measurements if one.measure == measure and key in (one.key, one.run))
        return next((one for one in found if not one.picture or (self.figures / one.picture).is_file()), None)

    def refuse_read_only(self) -> None:
        if self._root.parent == _PACKAGE:
            raise CdelibError("publish writes into a clone of cdelib. Install one with pip install --editable.")

    def publish(self, entries: list[Entry], measurements: list[Measurement]) -> None:
        if entries:
            write_summary(self._runs, entries)
        if measurements:
            write_records(self._measures, _FORMAT, "measurements", measurements)

    @cached_property
    def _index(self) -> dict[str | None, Entry]:
        others = [path for path in sorted(self._runs.parent.glob("*.json")) if path != self._runs]
        entries = [entry for path in others for entry in read_entries(path)] + self.entries  # its own win
        return {key: entry for entry in entries if not entry.problem for key in (key_of(entry.record), entry.id)}
