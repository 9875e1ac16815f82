"""Writing tables so that they read back unchanged, and so that no spreadsheet runs a cell."""

import csv
import io
import re
from os import PathLike
from pathlib import Path

import pandas as pd

from cdelib._util import atomic_write

# What a spreadsheet would run. A sign alone (-1, +x) can call nothing, so such labels are left alone.
_FORMULA = r"\s*(?:=.|[-+@].*[(|!])"
_NEEDS_GUARD = re.compile(f"'*{_FORMULA}", re.DOTALL)
_GUARDED = re.compile(f"'+{_FORMULA}", re.DOTALL)


def write_table(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a UTF-8 CSV file, without the index.

    A cell that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes.
    """
    with atomic_write(Path(path)) as scratch:
        scratch.write_text(csv_text(frame), encoding="utf-8", newline="")


def csv_text(frame: pd.DataFrame) -> str:
    cells = [list(frame.columns), *frame.astype(object).where(frame.notna(), "").to_numpy().tolist()]
    rows = [[_guard(str(cell)) for cell in row] for row in cells]
    # The csv module leaves these unquoted, and a reader would then drop the space or break the row.
    fragile = any(cell.startswith(" ") or "\r" in cell for row in rows for cell in row)
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if fragile else csv.QUOTE_MINIMAL
    csv.writer(text, lineterminator="\n", quoting=quoting).writerows(rows)  # type: ignore[arg-type]
    return text.getvalue()


def _guard(cell: str) -> str:
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _GUARDED.match(cell) else cell
