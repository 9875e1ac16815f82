"""The targets that were set for cde-plus before it was designed, and what its readers add."""

from collections.abc import Sequence

import numpy as np

from cdelib.messages import CdelibError
from cdetools.study.verdicts import Claim, against_target, beats, mean_of, on_rows, only
from cdetools.sweeps.comparison import Row, Table, shared_runs
from cdetools.sweeps.formats import TextTable

_LEAST = {"icub": 0.78, "chop": 0.85, "hands": 0.65, "world-moving": 0.80, "world-single": 0.97, "world-multi": 0.94}
_MOST_CALIBRATION_ERROR, _IID_SPARED = 0.10, 0.01
_READERS = ("change", "layout", "motion", "state", "detail")
_TITLES = {
    "share": "Each reader's share of the scores",
    "alone": "Accuracy of each reader alone",
    "without": "Accuracy without each reader, with the others weighed again",
}


def _reaches_target(table: Table, ours: Row) -> tuple[str, str]:
    return against_target(mean_of(ours, "ood"), _LEAST[table.data])


def _keeps_iid(_: Table, *rows: Row) -> tuple[str, str]:
    ours, first = shared_runs(*rows)
    return against_target(mean_of(ours, "iid"), mean_of(first, "iid") - _IID_SPARED)


def _is_calibrated(_: Table, ours: Row) -> tuple[str, str]:
    error = mean_of(ours, "ood", "calibration_error")
    return f"{error:.3f}", "met" if error < _MOST_CALIBRATION_ERROR else "missed"


def readers_sheet(tables: Sequence[Table], kind: str) -> TextTable:
    if kind not in _TITLES:
        raise CdelibError(f"kind is one of {', '.join(_TITLES)}, not {kind!r}.")
    cells = [["Data", "Splits", *["All five"] * (kind != "share"), *map(str.capitalize, _READERS)]]
    for table, row in ((t, row) for t in tables for row in t.rows if row.label == "cde-plus" and row.runs):
        part = table.compared_on
        if kind == "share":
            columns = [[run.metrics["readers"]["shares"].get(name, 0) for run in row.runs] for name in _READERS]
        else:
            columns = [row.values(part, "accuracy"), *(row.values(part, f"variant {n} {kind}") for n in _READERS)]
        cells.append([table.data, str(len(row.runs)), *(f"{np.mean(v):.3f}" if v else "-" for v in columns)])
    return TextTable(_TITLES[kind], cells, [])


PLUS_CLAIMS = {
    "cde_plus": [
        Claim("cde-plus beats cde at the same resolution", "not published", beats("cde-plus", "cde")),
        Claim("It beats cde-plus-1", "not published", beats("cde-plus", "cde-plus-1")),
        Claim(
            "It beats either frame alone", "not published", beats("cde-plus", "Before-only frozen", "After-only frozen")
        ),
        Claim(
            "It reaches its OOD target",
            "not published",
            only(lambda table: table.data in _LEAST, on_rows(["cde-plus"], "ood", "accuracy", _reaches_target)),
        ),
        Claim(
            "Its IID accuracy is at most 0.01 below that of cde-plus-1",
            "not published",
            on_rows(["cde-plus", "cde-plus-1"], "iid", "accuracy", _keeps_iid),
        ),
        Claim(
            "Its calibration error on unseen objects is under 0.10",
            "not published",
            on_rows(["cde-plus"], "ood", "calibration_error", _is_calibrated),
        ),
    ]
}
