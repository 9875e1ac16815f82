"""The problems that a table's labels show without any picture being opened."""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from cdelib.data.pairs import Pairs
from cdelib.data.problems import Problem
from cdelib.data.tables.labels import SPLITS, comparable_label, label
from cdelib.messages import counted, did_you_mean, listed, rows_named

FEW_PAIRS = 10  # below this, a 15% test set holds at most one pair of the action

Key = TypeVar("Key", bound=Hashable)


def rows_by(keys: Iterable[Key], rows: Iterable[int]) -> dict[Key, tuple[int, ...]]:
    found = defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        found[key].append(int(row))
    return {key: tuple(rows) for key, rows in found.items()}


def _rows_by_label(pairs: Pairs, column: str) -> dict[str, tuple[int, ...]]:
    labels = pairs.labels(column)
    return {} if labels is None else rows_by(labels, pairs.table.index)


def _unlabelled_rows(pairs: Pairs) -> tuple[int, ...]:
    """Of a partly labelled table."""
    rows = _rows_by_label(pairs, "action")
    return rows.get("", ()) if len(rows) > 1 else ()


def label_errors(pairs: Pairs) -> Iterator[Problem]:
    if "action" not in pairs.table:
        columns = list(pairs.table.columns)
        yield Problem(
            "no-actions",
            f"There is no column 'action' among {listed(columns)}. Give that name to the column of labels.",
        )
    unlabelled = set(_unlabelled_rows(pairs))
    for column in ("action", "object", "group", "split"):
        if empty := tuple(row for row in _rows_by_label(pairs, column).get("", ()) if row not in unlabelled):
            other = "" if column == "action" else ", or remove the whole column"
            yield Problem("empty-label", f"The {column} is empty. Fill it in{other}.", empty)
    for name, rows in _rows_by_label(pairs, "split").items():
        if name and name not in SPLITS:
            hint = did_you_mean(name.lower(), SPLITS)
            yield Problem("unknown-split", f"The split {name!r} is unknown.{hint} Use {listed(list(SPLITS))}.", rows)
    yield from _lookalikes(pairs, "action")
    yield from _lookalikes(pairs, "object")


def label_warnings(pairs: Pairs) -> Iterator[Problem]:
    if rows := _unlabelled_rows(pairs):
        message = "The action is empty. Training uses the labelled rows, and then predicts these."
        yield Problem("empty-label", message, rows)
    yield from _lookalikes(pairs, "group")  # groups are often generated ids, in which case matters
    for column in ("action", "object", "group"):
        yield from _merged_by_stripping(pairs, column)
    actions = {name: rows for name, rows in _rows_by_label(pairs, "action").items() if name}
    if len(actions) == 1:
        yield Problem("one-action", f"Every pair shows {next(iter(actions))!r}. Training needs a second action.")
    for name, rows in actions.items():
        if len(rows) < FEW_PAIRS:
            yield Problem(
                "few-pairs",
                f"The action {name!r} has only {counted(len(rows), 'pair')}, too few to learn and to test. "
                f"Collect at least {FEW_PAIRS}, or merge it with another action.",
                rows,
            )
    yield from _groups_on_both_sides(pairs)


def _lookalikes(pairs: Pairs, column: str) -> Iterator[Problem]:
    rows = _rows_by_label(pairs, column)
    families = defaultdict(list)
    for name in sorted(rows, key=lambda name: -len(rows[name])):
        families[comparable_label(name)].append(name)
    for usual, *others in families.values():
        if others:
            yield Problem(
                "similar-labels",
                f"The {column} {listed([repr(name) for name in others])} differs from {usual!r} "
                f"({rows_named(rows[usual])}) only by case, spaces or punctuation. "
                "Spell them alike, or name them apart.",
                tuple(sorted(row for name in others for row in rows[name])),
            )


def _merged_by_stripping(pairs: Pairs, column: str) -> Iterator[Problem]:
    if column not in pairs.table:
        return
    cells = (unicodedata.normalize("NFC", cell) for cell in pairs.table[column].tolist())
    rows = rows_by(cells, pairs.table.index)
    spellings = defaultdict(list)
    for cell in rows:
        spellings[label(cell)].append(cell)
    for name, written in spellings.items():
        if name and len(written) > 1:
            padded = [cell for cell in written if cell != name]
            yield Problem(
                "spaces",
                f"The {column} {listed([repr(cell) for cell in padded])} was read as {name!r}. "
                "Remove the spaces around it, or name it apart if it is another label.",
                tuple(sorted(row for cell in padded for row in rows[cell])),
            )


def _groups_on_both_sides(pairs: Pairs) -> Iterator[Problem]:
    groups, splits = pairs.labels("group"), pairs.labels("split")
    if groups is None or splits is None:
        return
    trained = {group for group, split in zip(groups, splits, strict=True) if group and split == "train"}
    # An OOD set is new by its objects, and may share groups with training.
    shared = [
        (int(row), group)
        for row, group, split in zip(pairs.table.index, groups, splits, strict=True)
        if group in trained and split in ("val", "iid", "test")
    ]
    if shared:
        names = [repr(group) for group in dict.fromkeys(group for _, group in shared)]
        yield Problem(
            "group-leak",
            f"These validation or test pairs share their group ({listed(names)}) with training, which "
            "flatters the accuracy. Keep each group on one side, or remove the split column.",
            tuple(row for row, _ in shared),
        )
