"""A set of before and after pictures with their labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import pandas as pd

from cdelib.data.media.frames import Frame
from cdelib.data.media.views import Box
from cdelib.data.tables.labels import label, split_label
from cdelib.messages import counted

T = TypeVar("T")


def labels_in(table: pd.DataFrame, column: str) -> list[str] | None:
    cells = table[column].tolist() if column in table else []
    tidied = {cell: (split_label if column == "split" else label)(cell) for cell in set(cells)}
    is_needed = column in table and column in ("action", "label", "environment")
    return [tidied[cell] for cell in cells] if is_needed or any(tidied.values()) else None


@dataclass(eq=False, repr=False)
class Pairs:
    """Pairs of pictures, as `load_pairs` returns them. No image is opened until it is needed.

    `table` holds the rows as text, indexed by row number. To train on some of them, pass the chosen rows to
    `load_pairs` with the `root` of their paths. `name` is the short name that results are filed under.
    """

    table: pd.DataFrame
    name: str
    before: list[Frame]
    after: list[Frame]
    boxes: list[Box | None] | None = None
    after_boxes: list[Box | None] | None = None
    masks: list[tuple[Frame, Frame] | None] | None = None
    instances: list[Frame] | None = None  # the world's map of all objects in the before frame
    kind: Literal["table", "world", "procthor", "epic"] = "table"
    whole_scene: bool = False
    crop: bool = False
    source: dict[str, Any] | None = None
    box_faults: dict[int, str] = field(default_factory=dict)  # by row, kept for the check to list together
    all_actions: list[str] | None = None  # of the whole table, where these pairs are a part of one

    @property
    def actions(self) -> list[str]:
        """The actions' names in alphabetical order, which is the order of a model's outputs."""
        return list(self.all_actions or sorted(set(self.labels("action") or ()) - {""}))

    def __len__(self) -> int:
        return len(self.before)

    def __repr__(self) -> str:
        counts = [counted(len(self), "pair")]
        for column in ("action", "object", "group"):
            if names := set(self.labels(column) or ()) - {""}:
                counts.append(counted(len(names), column))
        return f"<Pairs {self.name!r}: {', '.join(counts)}>"

    def labels(self, column: str) -> list[str] | None:
        """A column's tidied labels. An optional column that was left wholly empty counts as absent."""
        return labels_in(self.table, column)

    def by_label(self) -> tuple["Pairs", "Pairs | None"]:
        """The pairs with an action, and the rest. A table without any action stays whole, for the check to refuse."""
        labelled = [bool(action) for action in self.labels("action") or ()]
        if all(labelled) or not any(labelled):
            return self, None
        known, unknown = (self.take(at for at, has in enumerate(labelled) if has == side) for side in (True, False))
        return replace(known, source=self.source), unknown

    def take(self, positions: Iterable[int]) -> "Pairs":
        """Some of the pairs, under their old row numbers. No `load_pairs` call gives them, so no source."""
        chosen = [int(position) for position in positions]
        table = self.table.iloc[chosen]

        def some(values: list[T] | None) -> list[T] | None:
            return None if values is None else [values[position] for position in chosen]

        return replace(
            self,
            table=table,
            before=[self.before[position] for position in chosen],
            after=[self.after[position] for position in chosen],
            boxes=some(self.boxes),
            after_boxes=some(self.after_boxes),
            masks=some(self.masks),
            instances=some(self.instances),
            source=None,
            box_faults={row: fault for row, fault in self.box_faults.items() if row in table.index},
        )
