"""The rule that turns an interval into a verdict, and the usual ways to test a claim by it."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from cdelib.messages import counted
from cdetools.sweeps.comparison import Row, Table, paired_difference, shared_runs
from cdetools.sweeps.intervals import Difference, Interval, bracketed, over_splits
from cdetools.sweeps.report import Report

NOT_TESTED = "not tested"
Finding = tuple[str, ...]  # the data, our figures, the verdict on this data set, and perhaps that on new objects
Rule = Callable[..., tuple[str, ...] | None]  # gives all of that but the data, or None where it does not apply


class Claim(NamedTuple):
    """What is claimed, the figure that was published for it, and what we find on each data set."""

    text: str
    published: str
    findings: Sequence[Finding]


def verdicts(difference: Difference, margin: float = 0) -> tuple[str, str]:
    """On a difference that is claimed to exceed -`margin`: for this data set, and for new objects with its interval."""
    wider = difference.new_objects
    return _verdict(difference.this_data, margin), f"{_verdict(wider, margin)} {bracketed(wider)}" if wider else ""


def _verdict(interval: Interval | None, margin: float) -> str:
    if interval is None:
        return "too few splits"
    return "holds" if interval[0] > -margin else "reversed" if interval[1] < -margin else "unclear"


def signed(difference: Difference, repeat: str = "split") -> str:
    """The mean, its interval on this data set and the count of wins, as text."""
    mean = f"{difference.mean:+z.3f} {bracketed(difference.this_data)}".strip()
    return f"{mean}, won {difference.won} of {counted(difference.repeats, repeat)}"


def lead(rows: pd.DataFrame, one: str, other: str) -> Difference:
    """Of one column of a measure's rows over another, paired by split."""
    return over_splits((rows[one] - rows[other]).groupby(rows["split_seed"]).mean().tolist())


def judge_measure(rows: pd.DataFrame, rule: Rule, methods: Sequence[str] = ("cde", "cde-patch")) -> list[Finding]:
    """`rule(rows)` for each data set, on a measure's rows for the first of `methods` that has any."""
    findings = []
    for data, own in rows.groupby("data", sort=False) if len(rows) else ():
        method = next((name for name in methods if name in set(own["method"])), None)
        if method and (found := rule(own[own["method"] == method])):
            findings.append((str(data), *found))
    return findings


def judge_rows(
    tables: Sequence[Table], labels: Sequence[str], rule: Rule, part: str = "ood", metric: str = "accuracy"
) -> list[Finding]:
    """`rule(table, *rows)` for each table that has the first label and another, if all their runs were made."""
    findings: list[Finding] = []
    for table in tables:
        rows = {row.label: row for row in table.rows if row.values(part, metric) or row.problems}
        if labels[0] not in rows or (labels[1:] and rows.keys().isdisjoint(labels[1:])):
            continue
        data = table.data + f", profile {table.profile}" * (table.profile != "laptop")
        data += ", benchmark protocol" * (table.protocol != "standard")
        if lacking := [label for label in labels if label not in rows or rows[label].problems]:
            findings.append((data, f"not run: {', '.join(lacking)}", NOT_TESTED))
        elif found := rule(table, *(rows[label] for label in labels)):
            findings.append((data, *found))
    return findings


def beats(
    report: Report, ours: str, *rivals: str, shift: str = "systematic", part: str = "ood", margin: float = 0
) -> list[Finding]:
    """Whether the row `ours` is more accurate than each of the `rivals`. The figures are those of the closest."""

    def rule(table: Table, own: Row, *others: Row) -> tuple[str, ...]:
        # The benchmark publishes IID accuracy at its own best epoch.
        as_published = table.protocol == "benchmark" and own.values(part, "best_epoch_accuracy")
        metric = "best_epoch_accuracy" if as_published else "accuracy"
        pairings = [(paired_difference(own, other, part, metric), other) for other in others]
        for difference, other in pairings:
            if not difference.repeats:
                return f"no split is shared with {other.label}", NOT_TESTED
            if {run.id for run in own.runs} == {run.id for run in other.runs}:
                return f"{ours} and {other.label} are the same runs", NOT_TESTED
        difference, best = min(pairings, key=lambda pairing: pairing[0].mean or 0)
        own, best = shared_runs(own, best)
        splits = len({run.record["split"]["tests_id"] for run in own.runs})
        scores = " against ".join(f"{fmean(row.values(part, metric)):.3f}" for row in (own, best))
        named = f" ({best.label})" if rivals[1:] else ""
        said = list(verdicts(difference, margin))
        for further, other in pairings:  # a rival with a lower mean may vary more
            for question, answer in enumerate(verdicts(further, margin)):
                if said[question].startswith("holds") and not answer.startswith("holds"):
                    said[question] = f"{answer} against {other.label}"
        return f"{scores}{named}: {signed(difference, 'split' if splits > 1 else 'seed')}", *said

    return judge_rows([table for table in report.tables if table.shift == shift], [ours, *rivals], rule, part)


def lowers(report: Report, metric: str, ours: str, rival: str) -> list[Finding]:
    """Whether the row `ours` has less of a metric such as `ei` than its `rival`, on the IID set."""

    def rule(_: Table, own: Row, other: Row) -> tuple[str, ...]:
        scores = " against ".join(f"{fmean(row.values('iid', metric)):.3f}" for row in (own, other))
        return scores, *verdicts(paired_difference(other, own, "iid", metric))

    return judge_rows(report.tables, [ours, rival], rule, "iid", metric)
