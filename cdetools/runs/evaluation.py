"""Scoring a stored run on another labelled table."""

import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from cdelib.data.links import PairIndex
from cdelib.messages import CdelibError, CdelibWarning, counted, did_you_mean, printable, rows_named
from cdetools.runs.records import read_used
from cdetools.runs.scores import score
from cdetools.runs.summary import aligned, breakdowns, heading, score_tables
from cdetools.runs.views import View

if TYPE_CHECKING:
    from cdetools.runs.run import StoredRun


class Evaluation(dict[str, Any]):
    """The dictionary that `evaluate --json` prints: `accuracy` and the other scores of a run's `metrics`, for all rows.

    `iid` and `ood` have the same for seen and for unseen objects, if the table names them. Printed, it is a report.
    """

    predictions: pd.DataFrame
    _text: str

    @property
    def accuracy(self) -> float:
        return self["accuracy"]

    def __str__(self) -> str:
        return self._text


class EvaluationWarning(CdelibWarning):
    """One that the printed evaluation repeats."""


def evaluation(
    run: "StoredRun", name: str, labels: dict[str, Any], views: Sequence[Sequence[View]], answers: pd.DataFrame
) -> Evaluation:
    """`labels` has each row's `action`, and perhaps its `object` and `group`; for images, their counterparts."""
    items, kinds = ("pairs", ("action", "object")) if run.on_pairs else ("images", ("label", "environment"))
    columns = {column: labels.get(column) or "" for column in ("action", "object", "group")}
    rows = pd.DataFrame(columns | {"predicted": answers["predicted"].tolist(), "row": answers.index})
    rows["trained"], rows["images"] = _trained_on(run, views), [(both[0].pixels, both[-1].pixels) for both in views]
    unlabelled, rows = int((rows["action"] == "").sum()), rows[rows["action"] != ""].reset_index(drop=True)
    if rows.empty:
        raise CdelibError(f"No row of {name} has its {kinds[0]}, so there is nothing to score. Fill in that column.")
    problems, parts = list(_problems(run, rows, items, kinds[0])), _scores(run, rows, kinds)
    for text in problems:
        warnings.warn(text, EvaluationWarning, stacklevel=3)

    lines = [heading(run.record), printable(f"Evaluated on {name}.")]
    lines += [f"{counted(unlabelled, 'row')} without a label left out."] * bool(unlabelled)
    lines += [f"IID has the {kinds[1]}s that training saw, and OOD the others."] * (len(parts) > 1)
    lines += ["", *aligned(score_tables({}, parts, items)[0][1]), *breakdowns(parts, None, kinds, items)]
    seen = rows.loc[rows["trained"], "row"].tolist()
    result = Evaluation(parts.pop("all") | parts | {"trained_on": seen, "warnings": problems})
    result.predictions = answers
    result._text = "\n".join(lines + [f"\nWarning: {printable(text)}" for text in problems])
    return result


def _trained_on(run: "StoredRun", views: Sequence[Sequence[View]]) -> list[bool]:
    used = [sample for sample in read_used(run.path) if sample.part == "train" or run.settings["final_fit"]]
    keys = {key for sample in used for key in sample.pixels or sample.names}
    return [any(view.pixels in keys or view.frame.label in keys for view in row) for row in views]


def _problems(run: "StoredRun", rows: pd.DataFrame, items: str, kind: str) -> Iterator[str]:
    seen, rest, known = rows[rows["trained"]], rows[~rows["trained"]], getattr(run, f"{kind}s")
    if len(seen):
        text = (
            f"The run trained on a picture of {len(seen):,} of these {len(rows):,} {items} "
            f"({rows_named(seen['row'].tolist())}), which flatters the accuracy."
        )
        if len(rest):
            text += f" On the other {len(rest):,} it is {(rest['action'] == rest['predicted']).mean():.3f}."
        if "pictures.json" not in run.checksums:
            text += " They were matched by name: this run has no pictures.json."
        yield text
    for label, members in rows[~rows["action"].isin(known)].groupby("action"):
        yield (
            f"The run does not know the {kind} {label!r} ({rows_named(members['row'].tolist())}), "
            f"which counts as wrong.{did_you_mean(str(label), known)}"
        )


def _scores(run: "StoredRun", rows: pd.DataFrame, kinds: tuple[str, str]) -> dict[str, dict[str, Any]]:
    """For `all` rows and, where they name their objects, for the `iid` and the `ood` ones."""
    own = run.predictions.rename(columns=dict(zip(kinds, ("action", "object"), strict=True))).query("action != ''")
    training = own.query("split == 'train'") if run.on_pairs and not run.settings["final_fit"] else own
    seen_things = training["object"] if run.on_pairs else run.record["environments"]
    unit = PairIndex(*(rows[column].tolist() for column in ("action", "object", "group", "images"))).unit
    is_new, named = ~rows["object"].isin(seen_things), rows["object"] != ""
    members_of: dict[str, pd.Series] = {"all": named | True, "iid": named & ~is_new, "ood": named & is_new}
    parts = {p: score(rows[m], unit[m], training["action"].mode()[0]) for p, m in members_of.items() if m.any()}
    for scores in parts.values():
        scores |= {f"{kind}s": scores.pop(old) for kind, old in zip(kinds, ("actions", "objects"), strict=True)}
    return parts
