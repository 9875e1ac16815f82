"""Scoring a stored run on another labelled table."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from cdelib._util import CdelibError, CdelibWarning, counted, did_you_mean, printable, rows_named
from cdelib.analysis import aligned, breakdowns, heading, score, score_tables
from cdelib.data import PairIndex, UsedSample, View, read_used

if TYPE_CHECKING:
    from cdelib.experiments._stored_run import StoredRun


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


def evaluation(
    run: "StoredRun", name: str, labels: dict[str, Any], views: Sequence[Sequence[View]], answers: pd.DataFrame
) -> Evaluation:
    """`labels` has each row's `action`, and perhaps its `object` and `group`; for images, their counterparts."""
    items, kinds = ("pairs", ("action", "object")) if len(views[0]) == 2 else ("images", ("label", "environment"))
    columns = {column: labels.get(column) or "" for column in ("action", "object", "group")}
    rows = pd.DataFrame(columns | {"predicted": answers["predicted"].tolist(), "row": answers.index})
    trained_on = _trained_on(run, read_used(run.path))
    rows["trained"] = [any(v.pixels in trained_on or v.frame.label in trained_on for v in both) for both in views]
    rows["images"] = [(both[0].pixels, both[-1].pixels) for both in views]
    unlabelled, rows = int((rows["action"] == "").sum()), rows[rows["action"] != ""].reset_index(drop=True)
    if rows.empty:
        raise CdelibError(f"No row of {name} has its {kinds[0]}, so there is nothing to score. Fill in that column.")

    problems, known = [], getattr(run, f"{kinds[0]}s")
    if len(seen := rows[rows["trained"]]):
        rest = rows[~rows["trained"]]
        honest = (
            f" On the other {len(rest):,} it is {(rest['action'] == rest['predicted']).mean():.3f}."
            if len(rest)
            else ""
        )
        by_name = (
            "" if "pictures.json" in run._checksums else " They were matched by name: this run has no pictures.json."
        )
        problems.append(
            f"The run trained on a picture of {len(seen):,} of these {len(rows):,} {items} "
            f"({rows_named(seen['row'].tolist())}), which flatters the accuracy.{honest}{by_name}"
        )
    for label, members in rows[~rows["action"].isin(known)].groupby("action"):
        problems.append(
            f"The run does not know the {kinds[0]} {label!r} ({rows_named(members['row'].tolist())}), "
            f"which counts as wrong.{did_you_mean(str(label), known)}"
        )
    for text in problems:
        warnings.warn(text, CdelibWarning, stacklevel=3)

    own = run.predictions.rename(columns=dict(zip(kinds, ("action", "object"), strict=True))).query("action != ''")
    training = own if run.settings["final_fit"] or items == "images" else own.query("split == 'train'")
    seen_things = run._names[1] if items == "images" else training["object"]
    unit = PairIndex(*(rows[column].tolist() for column in ("action", "object", "group", "images"))).unit
    is_new, named = ~rows["object"].isin(seen_things), rows["object"] != ""
    members_of: dict[str, pd.Series] = {"all": named | True, "iid": named & ~is_new, "ood": named & is_new}
    parts = {p: score(rows[m], unit[m], training["action"].mode()[0]) for p, m in members_of.items() if m.any()}
    for scores in parts.values():
        scores |= {f"{kind}s": scores.pop(old) for kind, old in zip(kinds, ("actions", "objects"), strict=True)}

    lines = [heading(run._record), printable(f"Evaluated on {name}.")]
    lines += [f"{counted(unlabelled, 'row')} without a label left out."] * bool(unlabelled)
    lines += [f"IID has the {kinds[1]}s that training saw, and OOD the others."] * bool(named.any())
    lines += ["", *aligned(score_tables({}, parts, items)[0][1]), *breakdowns(parts, None, kinds, items)]
    result = Evaluation(parts.pop("all") | parts | {"trained_on": seen["row"].tolist(), "warnings": problems})
    result.predictions = answers
    result._text = "\n".join(lines + [f"\nWarning: {printable(text)}" for text in problems])
    return result


def _trained_on(run: "StoredRun", used: list[UsedSample]) -> set[str]:
    return {
        key
        for sample in used
        if sample.part == "train" or run.settings["final_fit"]
        for key in sample.pixels or sample.names
    }
