"""The problems that a table's labels show without any picture being opened."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

import pandas as pd

from cdelib.data.pairs import labels_in
from cdelib.data.problems import Problem, Remark
from cdelib.data.tables.labels import SPLITS, comparable_label, label
from cdelib.data.tables.reading import column_key
from cdelib.messages import counted, did_you_mean, listed, rows_named

FEW_PAIRS = 10  # below this, a 15% test set holds at most one pair of the action
_LIKE_A_GROUP = re.compile(
    r"(subj(ect)?|patient|participant|person|individual|volunteer|donor|animal|user|actor|case|slide"
    r"|session|scene|episode|recording|sequence|clip|video)s?(id|idx|no|nr|num|number|name|code)?"
)

Key = TypeVar("Key", bound=Hashable)


def rows_by(keys: Iterable[Key], rows: Iterable[int]) -> dict[Key, tuple[int, ...]]:
    found = defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        found[key].append(int(row))
    return {key: tuple(rows) for key, rows in found.items()}


def _rows_by_label(table: pd.DataFrame, column: str) -> dict[str, tuple[int, ...]]:
    labels = labels_in(table, column)
    return {} if labels is None else rows_by(labels, table.index)


def label_problems(table: pd.DataFrame, columns: tuple[str, str], filmed: bool) -> Iterator[Problem]:
    """`columns` are action and object, or label and environment. `filmed` tells whether videos are read."""
    of_pairs = columns[0] == "action"
    needed = columns[:1] if of_pairs else columns
    for column in (column for column in needed if column not in table):
        message = f"There is no column {column!r} among {listed(list(table.columns))}. Add it, or rename one."
        yield Problem(f"no-{column}s", message)
    actions = _rows_by_label(table, "action") if of_pairs else {}
    if len(actions) > 1 and (unlabelled := actions.pop("", ())):
        message = "The action is empty. Training uses the labelled rows, and then predicts these."
        yield Remark("empty-label", message, unlabelled)
        table = table.drop(index=list(unlabelled))
    for column in (*columns, "group", "split"):
        if empty := _rows_by_label(table, column).get(""):
            other = "" if column in needed else ", or remove the whole column"
            yield Problem("empty-label", f"The {column} is empty. Fill it in{other}.", empty)
        if column in table and column != "split":
            yield from _spellings(table, column)
    for name, rows in _rows_by_label(table, "split").items():
        if name and name not in SPLITS:
            hint = did_you_mean(name.lower(), SPLITS)
            yield Problem("unknown-split", f"The split {name!r} is unknown.{hint} Use {listed(list(SPLITS))}.", rows)
    if labels_in(table, "group") is None:
        yield from _possible_groups(table.drop(columns=["video"] * filmed, errors="ignore"))
    if len(actions) == 1 and "" not in actions:
        yield Remark("one-action", f"Every pair shows {next(iter(actions))!r}. Training needs a second action.")
    for name, rows in actions.items():
        if name and len(rows) < FEW_PAIRS:
            message = f"The action {name!r} has only {counted(len(rows), 'pair')}, too few to learn and to test."
            yield Remark("few-pairs", f"{message} Collect at least {FEW_PAIRS}, or merge it with another action.", rows)


def _spellings(table: pd.DataFrame, column: str) -> Iterator[Problem]:
    rows = rows_by((unicodedata.normalize("NFC", cell) for cell in table[column].tolist()), table.index)
    families = defaultdict(list)
    for cell in sorted(filter(label, rows), key=lambda cell: -len(rows[cell])):
        families[comparable_label(re.sub(r"(?<=\d)\s+(?=\d)", ";", cell))].append(cell)  # 1 23 is not 12 3
    for usual, *others in (family for family in families.values() if len(family) > 1):
        named = f"The {column} {listed([repr(cell) for cell in others])}"
        theirs = tuple(sorted(row for cell in others for row in rows[cell]))
        if all(label(cell) == label(usual) for cell in others):
            yield Remark("spaces", f"{named} was read as {usual!r}. Name it apart if it is another label.", theirs)
        elif column == "group":
            yield Remark("similar-labels", f"{named} stays with {usual!r}. Name it apart if it is another.", theirs)
        else:
            differs = f"differs from {usual!r} ({rows_named(rows[usual])}) only by case, spaces or punctuation"
            yield Problem("similar-labels", f"{named} {differs}. Spell them alike, or name them apart.", theirs)


def _possible_groups(table: pd.DataFrame) -> Iterator[Problem]:
    for column in filter(lambda name: _LIKE_A_GROUP.fullmatch(column_key(name)), table.columns):
        cells = [comparable_label(cell) for cell in labels_in(table, column) or () if cell]
        if 1 < len(set(cells)) < len(cells):
            yield Problem(
                "possible-group",
                f"Is the column {column!r} the group? If rows that share it must stay on one side of a split, rename "
                f"it to group. If they are unrelated, rename it to {column + '_note'!r}.",
            )
