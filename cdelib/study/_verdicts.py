"""The rules that turn a notebook's results into a verdict on a claim."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdelib.analysis import Row, Table, paired_difference
from cdelib.study._stored import Measurement, as_frame


class Finding(NamedTuple):
    data: str
    ours: str
    verdict: str


Evaluator = Callable[[Sequence[Table], Sequence[Measurement]], Iterator[Finding]]


@dataclass(frozen=True)
class Claim:
    text: str
    published: str
    evaluate: Evaluator


def verdict(low: float | None, high: float | None, margin: float = 0) -> str:
    """On a difference that is claimed to exceed -`margin`, from its interval."""
    if low is None or high is None:
        return "too few splits"
    return "holds" if low > -margin else "reversed" if high < -margin else "unclear"


def signed(mean: float | None, low: float | None, high: float | None) -> str:
    return f"{mean:+z.3f}" + (f" ({low:+.3f} to {high:+.3f})" if low is not None else "")


def beats(ours: str, *rivals: str, shift: str = "systematic", part: str = "ood", margin: float = 0) -> Evaluator:
    """The row `ours` against the best of the `rivals` that ran, paired by split."""

    def mean(row: Row) -> float:
        return float(np.mean(row.values(part, "accuracy")))

    def evaluate(found: Sequence[Table], _: Sequence[Measurement]) -> Iterator[Finding]:
        for table in found:
            rows = {row.label: row for row in table.rows if row.values(part, "accuracy")}
            if table.shift != shift or ours not in rows or not (ran := [rows[name] for name in rivals if name in rows]):
                continue
            best = max(ran, key=mean)
            difference, low, high, count = paired_difference(rows[ours], best, part)
            if count:
                unusual = {
                    f"profile {table.profile}": table.profile != "laptop",
                    "benchmark protocol": table.protocol != "standard",
                }
                data = ", ".join([table.data, *(text for text, true in unusual.items() if true)])
                scores = f"{mean(rows[ours]):.3f} against {mean(best):.3f}" + (f" ({best.label})" if rivals[1:] else "")
                yield Finding(data, f"{scores}: {signed(difference, low, high)}", verdict(low, high, margin))

    return evaluate


def lowers(metric: str, ours: str, rival: str) -> Evaluator:
    """On the training environments, paired by seed."""

    def evaluate(found: Sequence[Table], _: Sequence[Measurement]) -> Iterator[Finding]:
        for table in found:
            rows = {row.label: row for row in table.rows if row.values("iid", metric)}
            if {ours, rival} <= rows.keys():
                one, other = (float(np.mean(rows[name].values("iid", metric))) for name in (ours, rival))
                low, high = paired_difference(rows[rival], rows[ours], "iid", metric)[1:3]
                yield Finding(table.data, f"{one:.3f} against {other:.3f}", verdict(low, high))

    return evaluate


def reaches(label: str, part: str, least: float = 0, most: float = 1, data: str = "") -> Evaluator:
    def evaluate(found: Sequence[Table], _: Sequence[Measurement]) -> Iterator[Finding]:
        for table in (table for table in found if table.data.startswith(data)):
            for scores in (row.values(part, "accuracy") for row in table.rows if row.label == label and row.runs):
                mean = float(np.mean(scores))
                yield Finding(table.data, f"{mean:.3f}", "holds" if least <= mean <= most else "fails")

    return evaluate


def measured(measure: str, rule: Callable[[pd.DataFrame], tuple[str, str] | None]) -> Evaluator:
    """A rule on the rows of cde, or else of cde-patch, for each data set."""

    def evaluate(_: Sequence[Table], measurements: Sequence[Measurement]) -> Iterator[Finding]:
        frame = as_frame(one for one in measurements if one.measure == measure)
        for data, rows in frame.groupby("data", sort=False) if len(frame) else ():
            own = rows[rows["method"] == ("cde" if (rows["method"] == "cde").any() else "cde-patch")]
            if len(own) and (found := rule(own)):
                yield Finding(str(data), *found)

    return evaluate
