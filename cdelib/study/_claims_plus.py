"""The targets that were set for cde-plus before it was designed."""

from collections.abc import Iterator, Sequence

import numpy as np

from cdelib.analysis import Row, Table
from cdelib.study._stored import Measurement
from cdelib.study._verdicts import Claim, Finding, beats

_RIVALS = ("cde", "cde-patch")
_LEAST = {"hands": {"ood": 0.60}, "droid": {"ood": 0.30, "iid": 0.55}}


def _mean(row: Row, part: str) -> float:
    return float(np.mean(row.values(part, "accuracy")))


def _with_rival(found: Sequence[Table]) -> Iterator[tuple[Table, Row, Row]]:
    """The rival is the one with the better OOD accuracy."""
    for table in found:
        rows = {row.label: row for row in table.rows if row.values("ood", "accuracy") and row.values("iid", "accuracy")}
        if "cde-plus" in rows and (rivals := [rows[name] for name in _RIVALS if name in rows]):
            yield table, rows["cde-plus"], max(rivals, key=lambda row: _mean(row, "ood"))


def _finding(table: Table, text: str, score: float, least: float) -> Finding:
    return Finding(table.data, f"{text} {score:.3f}; the target is {least:.3f}", "met" if score >= least else "missed")


def _targets(found: Sequence[Table], _: Sequence[Measurement]) -> Iterator[Finding]:
    for table, ours, rival in _with_rival(found):
        for part, least in _LEAST.get(table.data, {"ood": 1 - 2 / 3 * (1 - _mean(rival, "ood"))}).items():
            yield _finding(table, part.upper(), _mean(ours, part), least)


def _keeps_iid(found: Sequence[Table], _: Sequence[Measurement]) -> Iterator[Finding]:
    for table, ours, rival in _with_rival(found):
        yield _finding(table, "IID", _mean(ours, "iid"), _mean(rival, "iid") - 0.01)


PLUS_CLAIMS = {
    "cde_plus": [
        Claim("cde-plus beats the better of cde and cde-patch", "not published", beats("cde-plus", *_RIVALS)),
        Claim("It reaches its target; on the world, a third less error", "not published", _targets),
        Claim("Its IID accuracy is at most 0.01 below that rival's", "not published", _keeps_iid),
    ]
}
