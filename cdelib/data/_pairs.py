"""A set of before and after pictures with their labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import pandas as pd

from cdelib._util import counted
from cdelib.data.media._frames import Frame
from cdelib.data.media._views import Box
from cdelib.data.tables._labels import label, split_label

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Pairs:
    """Pairs of pictures, as `load_pairs` returns them. No image is opened until it is needed.

    `table` holds the rows as text, indexed by row number. To train on some of them, pass the chosen rows to
    `load_pairs` with the `root` of their paths. `name` is the short name that results are filed under.
    """

    table: pd.DataFrame
    name: str
    _before: list[Frame]
    _after: list[Frame]
    _boxes: list[Box | None] | None = None
    _after_boxes: list[Box | None] | None = None
    _masks: list[tuple[Frame, Frame] | None] | None = None
    _instances: list[Frame] | None = None  # the world's map of all objects in the before frame
    _kind: Literal["table", "world", "procthor", "epic"] = "table"
    _whole_scene: bool = False
    _crop: bool = False
    _source: dict[str, Any] | None = None
    _box_faults: dict[int, str] = field(default_factory=dict)  # by row, kept for the check to list together
    _actions: list[str] | None = None  # of the whole table, where these pairs are a part of one

    @property
    def actions(self) -> list[str]:
        """The actions' names in alphabetical order, which is the order of a model's outputs."""
        return list(self._actions or sorted(set(self._labels("action") or ()) - {""}))

    def __len__(self) -> int:
        return len(self._before)

    def __repr__(self) -> str:
        counts = [counted(len(self), "pair")]
        for column in ("action", "object", "group"):
            if names := set(self._labels(column) or ()) - {""}:
                counts.append(counted(len(names), column))
        return f"<Pairs {self.name!r}: {', '.join(counts)}>"

    def _labels(self, column: str) -> list[str] | None:
        """A column's tidied labels. An optional column that was left wholly empty counts as absent."""
        if column not in self.table:
            return None
        cells = self.table[column].tolist()
        tidied = {cell: (split_label if column == "split" else label)(cell) for cell in set(cells)}
        if column != "action" and not any(tidied.values()):
            return None
        return [tidied[cell] for cell in cells]

    def _by_label(self) -> tuple["Pairs", "Pairs | None"]:
        """The pairs with an action, and the rest. A table without any action stays whole, for the check to refuse."""
        labelled = [bool(action) for action in self._labels("action") or ()]
        if all(labelled) or not any(labelled):
            return self, None
        known, unknown = (self._take(at for at, has in enumerate(labelled) if has == side) for side in (True, False))
        return replace(known, _source=self._source), unknown

    def _take(self, positions: Iterable[int]) -> "Pairs":
        """Some of the pairs, under their old row numbers. No `load_pairs` call gives them, so no source."""
        chosen = [int(position) for position in positions]
        table = self.table.iloc[chosen]

        def some(values: list[T] | None) -> list[T] | None:
            return None if values is None else [values[position] for position in chosen]

        return replace(
            self,
            table=table,
            _before=[self._before[position] for position in chosen],
            _after=[self._after[position] for position in chosen],
            _boxes=some(self._boxes),
            _after_boxes=some(self._after_boxes),
            _masks=some(self._masks),
            _instances=some(self._instances),
            _source=None,
            _box_faults={row: fault for row, fault in self._box_faults.items() if row in table.index},
        )
