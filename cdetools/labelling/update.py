"""Adding rows and cells to a table that a person has edited, in the form in which they saved it."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from cdelib.data.tables import delimited
from cdelib.data.tables.labels import guard
from cdelib.data.tables.other_columns import VIDEO_ALIASES
from cdelib.data.tables.pair_table import ALIASES, COLUMNS
from cdelib.data.tables.reading import (
    column_key,
    dialect,
    filled_cells,
    header_position,
    read_bytes,
    table_likeness,
    text_rows,
)
from cdelib.data.tables.workbook import read_sheets
from cdelib.messages import CdelibError

Cells = Mapping[str, str]  # by column
_KNOWN = {column_key(name) for name in (*COLUMNS, *ALIASES)}


def updated(path: Path, changed: Mapping[int, Cells], added: Sequence[Cells], encoding: str | None = None) -> bytes:
    """The file's content with cells `changed` in the rows of these numbers, and rows `added` at the end."""
    content = read_bytes(path)
    if content.startswith(b"PK"):
        return _updated_workbook(content, path, changed, added)
    encoding = encoding or delimited.encoding_of(content)
    text = delimited.decode(content, encoding, path)
    separator, rows = dialect(text, _KNOWN)[1], list(text_rows(content, encoding, _KNOWN, path))
    width = max(map(len, rows))
    for row, column, cell in _edits(rows, changed, added):
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (max(width, column + 1) - len(rows[row]))
        rows[row][column] = guard(cell)
    if delimited.declared_separator(text):
        rows[0] = ["sep=", ""]
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) if row and row[0] != "sep=" else row for row in rows]
    written, ending = io.StringIO(), "\r\n" if "\r\n" in text else "\n"
    fragile = any(cell.startswith(" ") or "\r" in cell for row in rows for cell in row)
    writer = csv.writer(written, delimiter=separator, lineterminator=ending, quoting=int(fragile))  # type: ignore[arg-type]
    writer.writerows(rows)
    try:
        return written.getvalue().encode("utf-8" if encoding == "ascii" else encoding)
    except UnicodeEncodeError as error:
        letter = error.object[error.start]
        raise CdelibError(f"{path} is in {encoding}, which has no {letter!r}. Save it as CSV UTF-8.") from error


def _updated_workbook(content: bytes, path: Path, changed: Mapping[int, Cells], added: Sequence[Cells]) -> bytes:
    import openpyxl

    sheets = {name: rows for name, rows in read_sheets(content, path).items() if any(rows)}
    name, book = max(sheets, key=lambda name: table_likeness(sheets[name], _KNOWN)[0]), openpyxl.load_workbook(path)
    if any(cell.data_type == "f" for row in book[name].iter_rows() for cell in row):
        raise CdelibError(f"{path} has formulas, whose results would be lost. Paste them as values, or save it as CSV.")
    for row, column, text in _edits(sheets[name], changed, added):
        book[name].cell(row + 1, column + 1, text).data_type = "s"
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def _edits(rows: list[list[str]], changed: Mapping[int, Cells], added: Sequence[Cells]) -> list[tuple[int, int, str]]:
    """Row and column, from 0, with the text. A column that the table lacks is added to its header."""
    filled = [at for at, row in enumerate(rows) if filled_cells(row)]
    top = filled[header_position([rows[at] for at in filled[: delimited.SAMPLE_ROWS]], _KNOWN)]
    keys = [column_key(name) for name in rows[top]]
    columns = {(ALIASES | VIDEO_ALIASES).get(key, key): at for at, key in enumerate(keys)}
    columns |= {key: keys.index(key) for key in keys}
    width, edits = max(len(row) for row in rows[top:]), []
    numbered = {number - 1: cells for number, cells in changed.items()} | dict(enumerate(added, filled[-1] + 1))
    for row, cells in numbered.items():
        for name, text in cells.items():
            if column_key(name) not in columns:
                columns[column_key(name)], width = width, width + 1
                edits.append((top, width - 1, name))
            edits.append((row, columns[column_key(name)], text))
    return edits
