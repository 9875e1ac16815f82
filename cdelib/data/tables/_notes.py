"""Doubts about how a table was read. They travel with the table, so that `check` can list them."""

import warnings

import pandas as pd

from cdelib._util import CdelibWarning


def add_note(table: pd.DataFrame, kind: str, message: str, *, warn: bool = True) -> None:
    table.attrs["notes"] = [*notes_of(table), (kind, message)]
    if warn:
        warnings.warn(message, CdelibWarning, stacklevel=2)


def notes_of(table: pd.DataFrame) -> list[tuple[str, str]]:
    return list(table.attrs.get("notes", ()))
