"""Writing tables so that they read back unchanged, and so that no spreadsheet runs a cell."""

import csv
import io
import json
from typing import Any

import pandas as pd

from cdelib.data.tables.labels import guard
from cdelib.files import utf8
from cdelib.messages import printable

TABLE_FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".xlsx": "xlsx", ".json": "json", ".txt": "csv"}


def table_bytes(frame: pd.DataFrame, file_format: str) -> bytes:
    if file_format == "xlsx":
        return _workbook(frame)
    if file_format == "json":
        header, *rows = _cells(frame, None)
        return utf8(json.dumps([dict(zip(header, row, strict=True)) for row in rows], ensure_ascii=False) + "\n")
    return utf8(csv_text(frame, "\t" if file_format == "tsv" else ","))


def csv_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes."""
    rows = [[guard(str(cell)) for cell in row] for row in _cells(frame, "")]
    # The csv module leaves these unquoted, and a reader would then drop the space or break the row.
    fragile = any(cell.startswith(" ") or "\r" in cell for row in rows for cell in row)
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if fragile else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(rows)  # type: ignore[arg-type]
    return text.getvalue()


def _cells(frame: pd.DataFrame, missing: str | None) -> list[list[Any]]:
    return [list(frame.columns), *frame.astype(object).where(frame.notna(), missing).to_numpy().tolist()]


def _workbook(frame: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Table")

    def typed(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # Here the cell's type keeps it text. Only an apostrophe that `unguard` would take needs a second one.
        text = guard(value) if value.startswith("'") else value
        cell = WriteOnlyCell(sheet, printable(text, keep="\t\n"))  # XML cannot hold control characters
        cell.data_type = "s"
        return cell

    for row in _cells(frame, None):
        sheet.append([typed(value) for value in row])
    book.save(content := io.BytesIO())
    return content.getvalue()
