"""The runs that a notebook may make now. `make gpu-book` narrows that, to go through the tables breadth first."""

import os

from pydantic import BaseModel

from cdetools.sweeps.entries import Entry

VARIABLE = "CDELIB_SCOPE"
POSTPONED = "Its turn has not come yet. `make gpu-book` goes on from here."


class Scope(BaseModel, frozen=True):
    rows: list[str] | None = None  # by their labels; by default all
    later_data: list[str] = []
    later_splits: list[int] = []  # these are left out of the tables, where the rest says "not run"
    computes: bool = True  # otherwise only what is finished is shown

    @classmethod
    def current(cls) -> "Scope":
        return cls.model_validate_json(os.environ.get(VARIABLE) or "{}")

    def has(self, entry: Entry) -> bool:
        is_later = entry.data in self.later_data or entry.asked["split_seed"] in self.later_splits
        return not is_later and (self.rows is None or entry.label in self.rows)
