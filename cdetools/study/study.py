"""A notebook's parameters, runs, figures and verdicts."""

from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from cdelib.files import atomic_write
from cdelib.messages import CdelibError, did_you_mean
from cdetools.runs.confusion import without_glyph_warnings
from cdetools.runs.registry import EVERY_METHOD, find_method
from cdetools.study import published_acia
from cdetools.study.claims import CLAIMS, claims_sheet
from cdetools.study.claims_plus import readers_sheet
from cdetools.study.collector import EVERY_MEASURE, EVERY_PICTURE, ResultCollector
from cdetools.study.coverage import coverage
from cdetools.study.image_measures import IMAGE_MEASURES, IMAGE_PICTURES
from cdetools.study.names import LOADING, DataSource, row_of, source_of
from cdetools.study.parameters import read_parameters
from cdetools.study.plots import plot_levels, plot_scores, use_style
from cdetools.study.published import PUBLISHED, as_sheet
from cdetools.study.stored import Measurement, StoredResults, as_frame
from cdetools.sweeps.comparison import mean_and_spread
from cdetools.sweeps.entries import Entry
from cdetools.sweeps.formats import TextTable, as_markdown, as_text, with_spread
from cdetools.sweeps.report import Report

_SWEEP_PARAMETERS = {
    "protocols": "protocol",
    **{name: name for name in ("profile", "split_seeds", "seeds", "tune", "shift")},
}


@dataclass(frozen=True, repr=False)
class _DisplayedTable:
    sheet: TextTable

    def __repr__(self) -> str:
        return as_text(self.sheet).strip()

    def _repr_markdown_(self) -> str:
        cells = [[cell.replace("± ", "±") for cell in row] for row in self.sheet.cells]  # no line break after the sign
        return as_markdown(replace(self.sheet, cells=cells))


class Study:
    """What a notebook of the book works through: `study = cdelib.Study("name", globals())`.

    It checks the parameters against the types in the parameters cell, and replaces them in `namespace` by the
    checked values. Results come from the book's stored records where those have them, and are trained otherwise.

    Args:
        name: What the notebook's records and figures are filed under.
        namespace: The notebook's `globals()`.
        scene: The view of a Causal Triplet folder, if `data` names one: `single` or `multi`.
    """

    def __init__(self, name: str, namespace: MutableMapping[str, Any], *, scene: str | None = None) -> None:
        values, passed = read_parameters(namespace)
        self._name, self._scene, self._profile = name, scene, values["profile"]
        if self._profile == "smoke":  # stays at seconds, unless papermill asks for more
            fewer = {"split_seeds": values.get("split_seeds", [])[:1], "seeds": values.get("seeds", [])[:1], "tune": 1}
            values |= {key: value for key, value in fewer.items() if key in values and key not in passed}
        namespace.update(values)

        settings = dict(values.get("settings", {}))
        self._loading = {key: settings.pop(key) for key in LOADING if key in settings}
        self._data, self._publishing = values.get("data"), values.get("publish", False)
        self._stored = StoredResults(name, self._profile)
        self._collector = ResultCollector(self._stored, values.get("retrain", False), settings.pop("devices", None))
        self.defaults = {setting: values[key] for key, setting in _SWEEP_PARAMETERS.items() if key in values}
        self._settings = settings
        self._known: dict[tuple[str, str | None], DataSource] = {}
        self.entries: list[Entry] = []
        self._measurements: list[Measurement] = []

        if self._publishing:
            self._stored.refuse_read_only()
        methods = [row_of(method, self._profile) for method in values.get("methods", ())]
        self._options = _options_of(methods) | {
            option for _, own in EVERY_METHOD.values() for option in own.model_fields
        }
        for further in values.get("scenes", ()):  # a wrong path must not wait for the cell that uses it
            self.source(further, "multi")
        use_style()

    def sweep(self, *, baseline: str | None = None, most_splits: Mapping[str, int] = {}, **grid: Any) -> Report:
        """Like `cdelib.sweep`, on the notebook's data, profile, seeds and settings unless `grid` gives others.

        Methods may carry the paper's names: `ICM-R` is `icm` on ResNet-18, `ICM-V` on the profile's ViT, `ICM-DINO`
        on the paper's, and `ICM-V frozen` tunes no block. `scene` replaces the notebook's own. A `baseline` that is
        no row is ignored. `most_splits` keeps the rows that it names to that many of the first splits.
        """
        sources, request = self._request(grid)
        names = [row.get("label", row["method"]) for row in request["methods"]]
        limits = [most_splits.get(name) for name in names]
        entries = []
        for limit in dict.fromkeys(limits or [None]):
            rows = [row for row, own in zip(request["methods"], limits, strict=True) if own == limit]
            splits = {"split_seeds": _listed(request.get("split_seeds", 0))[:limit]} if limit else {}
            entries += self._collector.runs(sources, request | splits | {"methods": rows})
        if len(set(limits)) > 1:
            entries.sort(key=lambda entry: names.index(entry.label) if entry.label in names else len(names))
        self._print_provenance()
        self.entries += entries
        return Report(entries, baseline if any(entry.label == baseline for entry in entries) else None)

    def readers(self, report: Report, kind: str) -> Any:
        """cde-plus's readers in a sweep: their `share`, or the accuracy with each `alone` or `without` it."""
        return _DisplayedTable(readers_sheet(report.tables, kind))

    def interval_coverage(self, data_sets: int = 1000, seed: int = 0) -> pd.DataFrame:
        """How often each kind of interval over splits covers a known difference, in this many simulated data sets."""
        return coverage(data_sets, seed)

    def measure(self, name: str, **grid: Any) -> pd.DataFrame:
        """A measure of every run of the grid, as rows that begin with `data`, `method`, `split_seed` and `seed`.

        The measures are `cells`, `prototypes`, `projection`, `neighbours`, `outcome`, `independence`, `sparsity`,
        `invariance`, `objects` and `wrong_labels`; for cde-plus, `uses`, `steps` and `motions`; for words, `words`; for
        single images, `levels`.
        """
        return as_frame(self._measured(name, EVERY_MEASURE, grid))

    def picture(self, name: str, **grid: Any) -> None:
        """Show the first split of each data set: `examples`, `answers`, `patches`, `changes`, or single `images`."""
        from IPython.display import Image, display

        first = {key: self.defaults[key][:1] for key in ("split_seeds", "seeds") if key in self.defaults}
        for one in self._measured(name, EVERY_PICTURE, first | grid):
            path = self._stored.figures / str(one.picture)
            content = self._collector.drawn.get(path.name) or path.read_bytes()
            if self._publishing:
                with atomic_write(path) as scratch:
                    scratch.write_bytes(content)
            display(Image(content, format="jpeg"))

    def summary(self, rows: pd.DataFrame, by: Sequence[str], title: str = "") -> Any:
        """A table of the mean and spread over runs of a measure's numbers, for each group of the columns `by`."""
        if rows.empty:
            return _DisplayedTable(TextTable(title, [["Result"], ["not run"]], []))
        numbers = list(rows.select_dtypes("float").columns)
        cells = [[_titled(column) for column in (*by, "runs", *numbers)]]
        for group, members in rows.groupby(list(by), sort=False):
            runs = members.groupby(["split_seed", "seed"])[numbers].mean()
            scores = [with_spread(*mean_and_spread(runs[column].dropna().tolist())) for column in numbers]
            cells.append([*map(str, group), str(len(runs)), *scores])
        return _DisplayedTable(TextTable(title, cells, rows.attrs.get("setups", [])))

    def plot(self, report: Report, name: str = "scores") -> None:
        """Show each run's accuracy, beside the paper's figure for the rows that it has."""
        plot_scores(report.tables, PUBLISHED.get(self._name, ()))
        self.show(name)

    def plot_levels(self, rows: pd.DataFrame, name: str = "levels") -> None:
        """Show the measure `levels` of one run: both levels, coloured by label and by environment."""
        plot_levels(rows)
        self.show(name)

    def show(self, name: str) -> None:
        """Show the current matplotlib figure. With `publish`, also write it to `figures/`."""
        with without_glyph_warnings():
            if self._publishing:
                with atomic_write(self._stored.figures / f"{self._name}-{name}.png") as scratch:
                    plt.savefig(scratch, format="png", metadata={"Software": None})
            plt.show()

    def published(self) -> Any:
        """The paper's own table for this notebook."""
        if self._name in published_acia.COLUMNS:
            return _DisplayedTable(published_acia.as_sheet(self._name))
        if self._name not in PUBLISHED:
            raise CdelibError(f"The paper has no table for {self._name}.")
        return _DisplayedTable(as_sheet(PUBLISHED[self._name]))

    def conclude(self) -> Any:
        """The paper's claims beside what this notebook found. With `publish`, also write its records to `results/`."""
        entries = list({(entry.id or entry.name, entry.label): entry for entry in self.entries}.values())
        measurements = list({(one.measure, one.run): one for one in self._measurements}.values())
        if self._publishing:
            self._stored.publish(entries, measurements)
        return _DisplayedTable(claims_sheet(self._name, entries, measurements)) if self._name in CLAIMS else None

    def _measured(self, name: str, known: Any, grid: dict[str, Any]) -> list[Measurement]:
        if name not in known:
            raise CdelibError(f"There is no {name!r}.{did_you_mean(name, known)} Choose from {', '.join(known)}.")
        # Always under our own protocol: the benchmark's has no validation set, and its crop tells the outcome.
        usual = {"methods": ["acia" if name in IMAGE_MEASURES | IMAGE_PICTURES else "cde"], "protocol": "standard"}
        sources, request = self._request(usual | grid)
        if known is EVERY_PICTURE and any(source.name == "icub" for source in sources):
            print("No picture of icub is shown, because its makers give no licence.")
            sources = [source for source in sources if source.name != "icub"]
        found = self._collector.measurements(name, sources, request) if sources else []
        self._print_provenance()
        self._measurements += found
        return found

    def _request(self, grid: dict[str, Any]) -> tuple[list[DataSource], dict[str, Any]]:
        grid = dict(grid)
        names, scene = _listed(grid.pop("data", self._data)), grid.pop("scene", self._scene)
        methods = [row_of(method, self._profile) for method in _listed(grid.pop("methods", ["cde", "linear"]))]
        for_others = self._options - _options_of(methods)
        settings = {name: value for name, value in self._settings.items() if name not in for_others}
        sources = [self.source(str(name), scene) for name in names]
        request = self.defaults | settings | grid | {"methods": methods}
        if request.get("shift") == "auto" and all(source.has_objects for source in sources):
            request["shift"] = "systematic"  # what the pairs would decide; stored runs are found without them
        return sources, request

    def source(self, name: str, scene: str | None) -> DataSource:
        if (name, scene) not in self._known:
            self._known[name, scene] = source_of(name, self._profile, self._loading, scene)
        return self._known[name, scene]

    def _print_provenance(self) -> None:
        if provenance := self._collector.provenance():
            print(provenance)


def _titled(column: str) -> str:
    return column.capitalize() if column.islower() and column not in EVERY_METHOD else column


def _options_of(methods: list[dict[str, Any]]) -> set[str]:
    return {name for entry in methods for name in find_method(entry.get("method", "")).cls.Options.model_fields}


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
