"""Tables of text, read as people save them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path

import pandas as pd

from cdelib.data import limits
from cdelib.data.media.faults import HEAD_BYTES, dead_download
from cdelib.data.problems import add_note
from cdelib.data.tables import delimited
from cdelib.data.tables.labels import unguard
from cdelib.data.tables.workbook import read_sheets
from cdelib.messages import CdelibError, listed, say


def read_table(path: str | PathLike[str], *, known: Collection[str] = (), encoding: str | None = None) -> pd.DataFrame:
    """A CSV, TSV or xlsx file with every cell as text, indexed by the row numbers that its author sees.

    `known` names columns to expect, which helps to find the header below a title, and the right sheet.
    A text file's `encoding` is guessed unless it is given.
    """
    path = Path(path)
    wanted = {column_key(name) for name in known}
    content = read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return _tabulate(_choose_sheet(read_sheets(content, path), wanted, path), wanted, path, ragged=True)
    used = encoding or delimited.encoding_of(content)
    table = _tabulate(text_rows(content, used, wanted, path), wanted, path, ragged=False)
    if not encoding and not delimited.is_unicode(used):
        foreign = sorted(
            {cell for cell in (*table.columns, *table.to_numpy().flat) if not cell.isascii()}, key=_labels_first
        )
        guess = (
            f"{path.name} is not UTF-8. Its encoding was guessed as {used.lower()}, which gives "
            f"{listed([repr(cell) for cell in foreign])}. If that looks wrong, name the encoding, as in "
            "--encoding cp1251, or save the table as CSV UTF-8."
        )
        say(guess)
        add_note(table, "guessed-encoding", guess, warn=False)
    return table


def read_rows(path: Path) -> Iterable[list[str]]:
    """The rows of a delimited text file that may have no header."""
    content = read_bytes(path)
    return text_rows(content, delimited.encoding_of(content), set(), path)


def _labels_first(cell: str) -> tuple[bool, int, str]:
    return "." in cell, len(cell), cell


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


def text_rows(content: bytes, encoding: str, wanted: set[str], path: Path) -> Iterable[list[str]]:
    if content.count(b"\n") > limits.MAX_TABLE_ROWS + delimited.SAMPLE_ROWS:  # far quicker than parsing
        raise _too_long(path)
    return delimited.split_rows(*dialect(delimited.decode(content, encoding, path), wanted), path)


def dialect(text: str, wanted: set[str]) -> tuple[str, str]:
    """The text without a line that declares its separator, and the separator."""
    separator = delimited.declared_separator(text)
    if separator:
        text = re.sub(r"[^\r\n]*", "", text, count=1)
    else:
        marks = [mark for mark in delimited.SEPARATORS if mark in text] or [","]
        separator = max(marks, key=lambda mark: table_likeness(delimited.sample_rows(text, mark), wanted))
    return text, separator


def filled_cells(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _known_names(row: Sequence[str], wanted: set[str]) -> int:
    return len(wanted & {column_key(cell) for cell in row}) if wanted else 0


def header_position(rows: Sequence[Sequence[str]], wanted: set[str]) -> int:
    """The first row with the most known names; else the first that is about as full as the rows below."""
    hits = [_known_names(row, wanted) for row in rows]
    if max(hits):
        return hits.index(max(hits))
    usual = Counter(filled_cells(row) for row in rows).most_common(1)[0][0]
    return next(at for at, row in enumerate(rows) if filled_cells(row) >= min(usual, max(2, usual - 1)))


def table_likeness(rows: Iterable[list[str]], wanted: set[str]) -> tuple[int, float]:
    """How much the first rows look like the table that is wanted: by its names, then by its regularity."""
    sample = list(islice(filter(filled_cells, rows), delimited.SAMPLE_ROWS))
    if not sample:
        return (-1, 0)
    at = header_position(sample, wanted)
    width = len(sample[at])
    regular = sum(len(row) == width for row in sample[at:]) if width > 1 else 0
    return (_known_names(sample[at], wanted), regular / len(sample))


def _choose_sheet(sheets: dict[str, list[list[str]]], wanted: set[str], path: Path) -> list[list[str]]:
    used = {name: rows for name, rows in sheets.items() if any(rows)}
    if not used:
        return []
    name = max(used, key=lambda name: table_likeness(used[name], wanted)[0])
    if len(used) > 1:
        say(f"{path.name} has {len(used)} sheets. Only {name!r} was read.")
    return used[name]


def _tabulate(rows: Iterable[list[str]], wanted: set[str], path: Path, *, ragged: bool) -> pd.DataFrame:
    numbered = ((number, row) for number, row in enumerate(rows, 1) if "".join(row).strip())
    records = list(islice(numbered, limits.MAX_TABLE_ROWS + delimited.SAMPLE_ROWS + 1))
    if not records:
        raise CdelibError(f"{path} is empty. A table needs a header row and a row for each example.")
    at = header_position([row for _, row in records[: delimited.SAMPLE_ROWS]], wanted)
    header = records[at][1]
    # Tables joined end to end repeat their header.
    body = [record for record in records[at + 1 :] if record[1] != header or len(header) == 1]
    width = max(len(row) for _, row in records[at:])
    if len(body) > limits.MAX_TABLE_ROWS or width > limits.MAX_TABLE_COLUMNS:
        raise _too_long(path)
    if not ragged:
        _refuse_overflow(body, len(header), path)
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


def _refuse_overflow(body: list[tuple[int, list[str]]], width: int, path: Path) -> None:
    for number, row in body:
        if len(row) > width and filled_cells(row[width:]):
            raise CdelibError(
                f"{path}, row {number} has {len(row)} cells, but the header has {width}. "
                "Put quotes around a cell that contains the separator, or name the extra column."
            )


def _distinct(names: list[str]) -> list[str]:
    result: list[str] = []
    for name in names:
        candidate, copy = name, 1
        while candidate in result:
            copy += 1
            candidate = f"{name} ({copy})"
        result.append(candidate)
    return result
