"""Tables of text, read as people save them."""

import csv
import io
import re
from collections.abc import Collection, Iterable
from itertools import chain, count, islice
from os import PathLike
from pathlib import Path

import pandas as pd

from cdelib.data import limits
from cdelib.data.media.faults import HEAD_BYTES, dead_download
from cdelib.data.tables import delimited
from cdelib.data.tables.labels import unguard
from cdelib.data.tables.workbook import read_sheets
from cdelib.messages import CdelibError, listed

_SAMPLE_ROWS = 100


def read_table(path: str | PathLike[str], *, known: Collection[str] = (), encoding: str | None = None) -> pd.DataFrame:
    """A CSV, TSV or xlsx file with every cell as text, indexed by the row numbers that its author sees.

    `known` names columns to expect, which helps to find the header below a title, and the right sheet.
    A text file's `encoding` is needed unless it is Unicode.
    """
    path = Path(path)
    wanted = {column_key(name) for name in known}
    content = read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return _tabulate(_choose_sheet(read_sheets(content, path), wanted, path), wanted, path, ragged=True)
    if content.count(b"\n") > limits.MAX_TABLE_ROWS + _SAMPLE_ROWS:  # far quicker than parsing
        raise _too_long(path)
    rows = delimited.split_rows(*dialect(delimited.text_of(content, encoding, path), wanted), path)
    return _tabulate(rows, wanted, path, ragged=False)


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def read_bytes(path: Path) -> bytes:
    limit = limits.MAX_TABLE_BYTES
    try:
        too_large = path.stat().st_size > limit
        with path.open("rb") as file:
            content = b"" if too_large else file.read(limit + 1)  # a pipe has no size to ask for
    except FileNotFoundError as error:
        raise CdelibError(f"There is no table at {path}. Check the path.") from error
    except OSError as error:
        raise CdelibError(f"Cannot read {path}: {error.strerror}. Give a table that you can read.") from error
    if too_large or len(content) > limit:
        raise CdelibError(f"{path} is larger than {limit / 1e6:,.0f} MB, the limit for a table. Split it.")
    if cause := dead_download(content[:HEAD_BYTES]):
        raise CdelibError(f"{path} {cause}")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise CdelibError(f"{path} is an old (.xls) or password-protected workbook. Save it as xlsx or CSV.")
    return content


def dialect(text: str, wanted: set[str]) -> tuple[str, str]:
    """The text without Excel's first line `sep=;`, and the separator."""
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE):
        return text[declared.end() :], declared[1]

    def likeness(mark: str) -> tuple[int, int]:
        rows = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=mark, skipinitialspace=True)
        header = _header(rows, wanted)
        return _known_names(header, wanted), len(header)

    return text, max([mark for mark in ",\t;|" if mark in text] or [","], key=likeness)


def _known_names(row: list[str], wanted: set[str]) -> int:
    return len(wanted & set(map(column_key, row)))


def _header(rows: Iterable[list[str]], wanted: set[str]) -> list[str]:
    """The first row with the most known names, which may lie below a title."""
    top = islice((row for row in rows if "".join(row).strip()), _SAMPLE_ROWS)
    return max(top, key=lambda row: _known_names(row, wanted), default=[])


def _choose_sheet(sheets: dict[str, list[list[str]]], wanted: set[str], path: Path) -> list[list[str]]:
    hits = {name: _known_names(_header(rows, wanted), wanted) for name, rows in sheets.items() if any(map(any, rows))}
    tables = [name for name in hits if hits[name] >= min(2, max(hits.values()))]
    if len(tables) > 1:
        raise CdelibError(
            f"{path} has several sheets that could be the table: {listed(tables)}. Join them, or hide all but one."
        )
    return sheets[tables[0]] if tables else []


def _tabulate(rows: Iterable[list[str]], wanted: set[str], path: Path, *, ragged: bool) -> pd.DataFrame:
    numbered = ((number, row) for number, row in enumerate(rows, 1) if "".join(row).strip())
    records = list(islice(numbered, limits.MAX_TABLE_ROWS + _SAMPLE_ROWS + 1))
    if not records:
        raise CdelibError(f"{path} is empty. A table needs a header row and a row for each example.")
    header = _header((row for _, row in records), wanted)
    at = next(at for at, (_, row) in enumerate(records) if row is header)
    # Tables joined end to end repeat their header.
    body = [record for record in records[at + 1 :] if record[1] != header or len(header) == 1]
    width = max(len(row) for _, row in records[at:])
    if len(body) > limits.MAX_TABLE_ROWS or width > limits.MAX_TABLE_COLUMNS:
        raise _too_long(path)
    for number, row in () if ragged else body:
        if "".join(row[len(header) :]).strip():
            raise CdelibError(
                f"{path}, row {number} has {len(row)} cells, but the header has {len(header)}. "
                "Put quotes around a cell that contains the separator, or name the extra column."
            )
    cells = [[unguard(cell) for cell in row] + [""] * (width - len(row)) for _, row in body]
    names = [unguard(name).strip() for name in header] + [""] * (width - len(header))
    kept = [at for at, name in enumerate(names) if name or any(row[at].strip() for row in cells)]
    index = pd.Index([number for number, _ in body], dtype="int64")
    table = pd.DataFrame(cells, index=index, columns=range(width), dtype=object)[kept]
    return table.set_axis(_distinct([names[at] or f"column {at + 1}" for at in kept]), axis="columns")


def _too_long(path: Path) -> CdelibError:
    return CdelibError(
        f"{path} is beyond the limit of {limits.MAX_TABLE_ROWS:,} rows and "
        f"{limits.MAX_TABLE_COLUMNS:,} columns. Split it, or remove columns."
    )


def _distinct(names: list[str]) -> list[str]:
    for at, name in enumerate(names):
        names[at] = next(new for new in chain([name], (f"{name} ({n})" for n in count(2))) if new not in names[:at])
    return names
