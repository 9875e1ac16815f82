"""Getting a notebook its runs and measurements: stored ones where they exist, and new ones for the rest."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cdelib.acia.samples import Images
from cdelib.files import cache_folder
from cdelib.messages import CdelibError, counted, progress
from cdetools.runs import records
from cdetools.runs.plan import edits_note
from cdetools.runs.resolve import resolve
from cdetools.runs.task import SharedResources
from cdetools.study.image_measures import IMAGE_MEASURES, IMAGE_PICTURES, MeasuredImageRun
from cdetools.study.measured_run import MeasuredPairRun
from cdetools.study.measures import MEASURES, WITHOUT_TRAINING
from cdetools.study.names import DataSource
from cdetools.study.pictures import PICTURES
from cdetools.study.stored import Measurement, StoredResults, run_key
from cdetools.sweeps.entries import Entry, run_folder, with_outcome
from cdetools.sweeps.grid import Cell, Grid, candidates, cells, read_grid
from cdetools.sweeps.sweep import devices_for, entry_for, plan_cell, run_jobs
from cdetools.sweeps.workers import Job

EVERY_MEASURE: dict[str, Any] = {**MEASURES, **IMAGE_MEASURES}
EVERY_PICTURE: dict[str, Any] = {**PICTURES, **IMAGE_PICTURES}


@dataclass
class ResultCollector:
    stored: StoredResults
    retrain: bool
    devices: Any
    resources: SharedResources = field(default_factory=SharedResources)
    drawn: dict[str, bytes] = field(default_factory=dict)  # new pictures, by file name
    _counts: Counter[str] = field(default_factory=Counter)
    _remarks: list[str] = field(default_factory=list)
    _hinted: bool = False

    def __post_init__(self) -> None:
        self._folder = cache_folder() / "notebooks"

    def runs(self, sources: Sequence[DataSource], grid: Mapping[str, Any]) -> list[Entry]:
        found: list[tuple[Entry, Job | None]] = []
        for source in sources:
            spec, wanted = self._cells(source, grid)
            found += self._runs_on(source, wanted, spec.tune)
        self._counts["stored"] += sum(not job and not entry.problem for entry, job in found)
        self._train([job for _, job in found if job], spec, grid)
        entries = [with_outcome(entry, self._folder) if job else entry for entry, job in found]
        worlds = {source.name for source in sources if source.is_world}
        for source in sources:
            shown = [entry.record["data"] for entry in entries if entry.data == source.name and entry.record]
            if source.size and not source.is_world and len({data["fingerprint"] for data in shown}) > 1:
                self._remarks.append(
                    f"Your {source.name} differs from that of the stored runs, so the new runs have a table of their "
                    "own. With retrain, all are compared on yours."
                )
        return [_in_one_table(entry) if entry.data in worlds and entry.record else entry for entry in entries]

    def measurements(self, measure: str, sources: Sequence[DataSource], grid: Mapping[str, Any]) -> list[Measurement]:
        found: list[tuple[Cell, DataSource, Measurement | Job]] = []
        for source in sources:
            spec, wanted = self._cells(source, {**grid, "tune": 1})
            found += [(cell, source, one) for cell in wanted if (one := self._stored_or_job(measure, source, cell))]
        if not found and measure not in WITHOUT_TRAINING:
            raise CdelibError(self.provenance())
        self._remarks += []
        jobs = [one for *_, one in found if isinstance(one, Job)]
        self._counts["kept" if measure in WITHOUT_TRAINING else "stored"] += len(found) - len(jobs)
        if measure not in WITHOUT_TRAINING:
            self._train(jobs, spec, grid)
        return [
            replace(self._measured(measure, source, cell, one) if isinstance(one, Job) else one, about=_about(cell))
            for cell, source, one in progress(found, "Measuring", unit="run")
        ]

    def provenance(self) -> str:
        """Where the results since the last provenance came from."""
        counts, remarks = self._counts, self._remarks
        self._counts, self._remarks = Counter(), []
        sentences = {
            "stored": "Showing {} from the book's stored results.",
            "kept": "Showing the book's stored results.",
            "earlier": "Reusing {} that this machine finished earlier.",
            "trained": "Trained {}.",
        }
        lines = [text.format(counted(counts[kind], "run")) for kind, text in sentences.items() if counts[kind]]
        if counts["stored"] and not self.retrain and not self._hinted:
            self._hinted = True
            lines.append("Set retrain = True to train afresh.")
        return " ".join([*lines, *dict.fromkeys(remarks)])

    def _cells(self, source: DataSource, grid: Mapping[str, Any]) -> tuple[Grid, list[Cell]]:
        pairs = source.pairs if source.stand_in is None else source.stand_in
        spec, shared = read_grid(None, source.settings | dict(grid) | {"data": [pairs]})
        wanted = cells(spec, shared)
        self._remarks += filter(None, map(edits_note, {cell.method.name: cell.method for cell in wanted}.values()))
        return spec, wanted

    def _runs_on(self, source: DataSource, wanted: list[Cell], budget: int) -> list[tuple[Entry, Job | None]]:
        stored = [self._stored_runs(source, cell, budget) for cell in wanted]
        lacking = [cell for cell, runs in zip(wanted, stored, strict=True) if not runs]
        failures = [found for cell in lacking if (found := self.stored.failure(entry_for(cell, budget)))]
        # What failed for the book is tried again only when the data has to be loaded anyway.
        if source.size and self._uses_stored(source) and any(stored) and len(failures) == len(lacking):
            return [(run, None) for runs in stored for run in runs or [failures.pop(0)]]
        return [
            one
            for cell, runs in zip(wanted, stored, strict=True)
            for one in [(run, None) for run in runs] or self._planned_runs(source, cell, budget)
        ]

    def _uses_stored(self, source: DataSource) -> bool:
        if self.retrain and source.absent:
            self._remarks.append(source.absent)
        return not self.retrain or source.absent is not None

    def _keys(self, source: DataSource, cell: Cell, budget: int) -> Iterator[tuple[dict[str, Any], str]]:
        """Each hyper-parameter try with its key; none for data that only its pixels identify."""
        if source.size is None:
            return
        try:
            tries = candidates(*resolve(cell.given, cell.method, cell.pairs), cell.method.cls, cell.given, budget)
        except CdelibError:
            return  # planning will say why
        method = cell.method
        for tried in tries:
            settings, options = resolve(cell.given | tried, cell.method, cell.pairs)
            values = settings.model_dump(mode="json") | options.model_dump(mode="json")
            yield (
                tried,
                run_key(
                    source.name, source.size, values, method.source, method.version(settings.protocol), method.edits
                ),
            )

    def _stored_runs(self, source: DataSource, cell: Cell, budget: int) -> list[Entry]:
        """All of the cell's tries, or none."""
        keys = self._keys(source, cell, budget) if self._uses_stored(source) else ()
        runs = [_as(replace(entry_for(cell, budget), tried=tried), self.stored.run(key)) for tried, key in keys]
        return [run for run in runs if run] if all(runs) else []

    def _planned(self, source: DataSource, cell: Cell, budget: int) -> list[tuple[Entry, Job | None]]:
        if source.absent:
            return [(replace(entry_for(cell, budget), problem=source.absent), None)]
        return list(plan_cell(replace(cell, pairs=source.pairs), budget, self.resources, self._folder))

    def _planned_runs(self, source: DataSource, cell: Cell, budget: int) -> list[tuple[Entry, Job | None]]:
        planned = self._planned(source, cell, budget)
        stored = [None if self.retrain else _as(entry, self.stored.run(entry.id)) for entry, _ in planned]
        return [(run, None) if run else new for run, new in zip(stored, planned, strict=True)]

    def _stored_or_job(self, measure: str, source: DataSource, cell: Cell) -> Measurement | Job | None:
        for _, key in self._keys(source, cell, 1) if self._uses_stored(source) else ():
            if found := self.stored.measurement(measure, key):
                return found
        ((entry, job),) = self._planned(source, cell, 1)
        if job is None:
            self._remarks.append(f"Not run on {source.name}: {entry.problem}")
        return (None if self.retrain else self.stored.measurement(measure, entry.id)) or job

    def _train(self, jobs: list[Job], spec: Grid, grid: Mapping[str, Any]) -> None:
        distinct = {job.plan.identity: job for job in jobs}

        def unfinished() -> list[Job]:
            return [
                job
                for name, job in distinct.items()
                if not records.has_finished_run(run_folder(self._folder, name), name)
            ]

        left = unfinished()
        run_jobs(left, self._folder, devices_for(self.devices, spec.slurm, grid), spec.slurm)
        self._counts["earlier"] += len(distinct) - len(left)
        self._counts["trained"] += len(left) - len(unfinished())

    def _measured(self, measure: str, source: DataSource, cell: Cell, job: Job) -> Measurement:
        identity = job.plan.identity
        entry = with_outcome(replace(entry_for(cell, 1), id=identity), self._folder)
        if entry.problem and measure not in WITHOUT_TRAINING:
            raise CdelibError(f"{entry.name} failed, so it cannot be measured: {entry.problem}")
        single = isinstance(job.plan.task.data, Images)
        if single != (measure in IMAGE_MEASURES | IMAGE_PICTURES):
            raise CdelibError(f"{measure} is for {'pairs' if single else 'single images'}, which {source.name} is not.")
        run = (MeasuredImageRun if single else MeasuredPairRun)(job.plan, run_folder(self._folder, identity))
        key = next((key for _, key in self._keys(source, cell, 1)), identity)
        made = Measurement(measure, identity, key, {}, run.setup)
        with run.computing():
            if measure in EVERY_MEASURE:
                rows = EVERY_MEASURE[measure](run)
                return replace(made, columns={name: [_short(row[name]) for row in rows] for name in (rows or [{}])[0]})
            name = f"{measure}-{source.name if source.size else 'data'}-{key[:6]}.jpg"
            self.drawn[name] = EVERY_PICTURE[measure](run)
            return replace(made, picture=name)


def _as(wanted: Entry, stored: Entry | None) -> Entry | None:
    """A stored run under the name that this notebook gives it."""
    return stored and replace(wanted, id=stored.id, record=stored.record, metrics=stored.metrics)


def _in_one_table(entry: Entry) -> Entry:
    """A named world has the same scenes everywhere, although each kind of processor rounds some pixels its own way."""
    data = entry.record["data"]
    return replace(entry, record=entry.record | {"data": data | {"scenes": f"{data['name']}:{data['pairs']}"}})


def _about(cell: Cell) -> dict[str, Any]:
    return {"data": cell.pairs.name, "method": cell.label, **{n: cell.given[n] for n in ("split_seed", "seed")}}


def _short(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return None if math.isnan(value) else round(value, 4)  # JSON has no NaN
