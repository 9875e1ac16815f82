"""The rules that turn a notebook's results into a verdict on a claim."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cdelib.messages import counted
from cdetools.study.stored import Measurement, as_frame
from cdetools.sweeps.comparison import Row, Table, paired_difference, shared_runs

NOT_TESTED = "not tested"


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


def against_target(score: float, least: float) -> tuple[str, str]:
    return f"{score:.3f}; the target is {least:.3f}", "met" if score >= least else "missed"


def _title(table: Table) -> str:
    unusual = {
        f"profile {table.profile}": table.profile != "laptop",
        "benchmark protocol": table.protocol != "standard",
    }
    return ", ".join([table.data, *(text for text, true in unusual.items() if true)])


def on_rows(labels: Sequence[str], part: str, metric: str, rule: Callable[..., tuple[str, str]]) -> Evaluator:
    """`rule(table, *rows)` for each table that has the first label and another, if all their runs were made."""

    def evaluate(found: Sequence[Table], _: Sequence[Measurement]) -> Iterator[Finding]:
        for table in found:
            rows = {row.label: row for row in table.rows if row.values(part, metric) or row.problems}
            if labels[0] not in rows or (labels[1:] and rows.keys().isdisjoint(labels[1:])):
                continue
            if lacking := [label for label in labels if label not in rows or rows[label].problems]:
                yield Finding(_title(table), f"not run: {', '.join(lacking)}", NOT_TESTED)
            else:
                yield Finding(_title(table), *rule(table, *(rows[label] for label in labels)))

    return evaluate


def only(wanted: Callable[[Table], bool], evaluate: Evaluator) -> Evaluator:
    return lambda found, measurements: evaluate([table for table in found if wanted(table)], measurements)


def mean_of(row: Row, part: str, metric: str = "accuracy") -> float:
    return float(np.mean(row.values(part, metric)))


def beats(ours: str, *rivals: str, shift: str = "systematic", part: str = "ood", margin: float = 0) -> Evaluator:
    """The row `ours` against the closest of the `rivals`, on the splits that the two share."""

    def rule(table: Table, own: Row, *others: Row) -> tuple[str, str]:
        # The benchmark publishes IID accuracy at its own best epoch.
        as_published = table.protocol == "benchmark" and own.values(part, "best_epoch_accuracy")
        metric = "best_epoch_accuracy" if as_published else "accuracy"
        pairings = [(paired_difference(own, other, part, metric), other) for other in others]
        for difference, other in pairings:
            if not difference.repeats:
                return f"no split is shared with {other.label}", NOT_TESTED
            if {run.id for run in own.runs} == {run.id for run in other.runs}:
                return f"{ours} and {other.label} are the same runs", NOT_TESTED
        (mean, low, high, _repeats), best = min(pairings, key=lambda pairing: pairing[0].mean or 0)
        own, best = shared_runs(own, best)
        splits = len({run.record["split"]["tests_id"] for run in own.runs})
        repeats = counted(splits, "split") if splits > 1 else counted(len(own.runs), "seed")
        scores = " against ".join(f"{mean_of(row, part, metric):.3f}" for row in (own, best))
        named = f" ({best.label})" if rivals[1:] else ""
        return f"{scores}{named}: {signed(mean, low, high)}, {repeats}", verdict(low, high, margin)

    return only(lambda table: table.shift == shift, on_rows([ours, *rivals], part, "accuracy", rule))


def lowers(metric: str, ours: str, rival: str) -> Evaluator:
    """On the training environments."""

    def rule(_: Table, own: Row, other: Row) -> tuple[str, str]:
        low, high = paired_difference(other, own, "iid", metric)[1:3]
        return f"{mean_of(own, 'iid', metric):.3f} against {mean_of(other, 'iid', metric):.3f}", verdict(low, high)

    return on_rows([ours, rival], "iid", metric, rule)


def reaches(label: str, part: str, least: float = 0, most: float = 1, data: str = "") -> Evaluator:
    def rule(_: Table, row: Row) -> tuple[str, str]:
        return f"{mean_of(row, part):.3f}", "holds" if least <= mean_of(row, part) <= most else "fails"

    return only(lambda table: table.data.startswith(data), on_rows([label], part, "accuracy", rule))


def measured(
    measure: str, rule: Callable[[pd.DataFrame], tuple[str, str] | None], methods: Sequence[str] = ("cde", "cde-patch")
) -> Evaluator:
    """A rule on the rows of the first of `methods` that has any, for each data set."""

    def evaluate(_: Sequence[Table], measurements: Sequence[Measurement]) -> Iterator[Finding]:
        frame = as_frame(one for one in measurements if one.measure == measure)
        for data, rows in frame.groupby("data", sort=False) if len(frame) else ():
            own = rows[rows["method"] == next((name for name in methods if name in set(rows["method"])), "")]
            if len(own) and (found := rule(own)):
                yield Finding(str(data), *found)

    return evaluate
